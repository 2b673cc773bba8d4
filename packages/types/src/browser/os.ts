// Stands in for `node:os` in the browser builds.

declare const navigator: { readonly hardwareConcurrency: number };

/** A page shares its machine with other pages, and each Worker costs it memory. */
const MOST_THREADS = 8;

/** Threads can share memory only on a page that is cross-origin isolated. */
export const availableParallelism = (): number =>
  (globalThis as { crossOriginIsolated?: boolean }).crossOriginIsolated
    ? Math.min(navigator.hardwareConcurrency, MOST_THREADS)
    : 1;
