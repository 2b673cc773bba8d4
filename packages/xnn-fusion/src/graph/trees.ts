/** The trees that a kernel walks side by side. With more, their registers would spill. Every set is filled up to a multiple. */
export const TREES_AT_ONCE = 8;
