// What the browser builds of other packages take from this one.

export const nowNs = (): number => Math.round(1e6 * performance.now());
