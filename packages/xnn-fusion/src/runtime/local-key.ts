/** Keys end up in the cache on disk, so a random prefix keeps this process's count from matching another's. */
const PREFIX = `#${Math.random().toString(36).slice(2)}.`;
let count = 0;

/** A new key for a constant, which no other constant in any process has. */
export const localKey = (): string => PREFIX + String(++count);
