/** Nothing listens to allocators in a browser. */
export function addHolder(): void {}
