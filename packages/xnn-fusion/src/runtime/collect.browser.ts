/** A page cannot ask for a collection. What the browser has collected by itself is still found. */
export const collectGarbage = (): void => {};
