/**
 * How many trees a kernel walks side by side. With more, their registers would spill. The builder pads every set of
 * trees to a multiple of this.
 */
export const TREES_AT_ONCE = 8;
