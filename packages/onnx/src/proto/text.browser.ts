import type * as Node from './text.js';

const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

/** Browsers refuse to decode shared memory, so each range is copied first. */
export const textOf: typeof Node.textOf = (bytes) => (start, end) => decoder.decode(bytes.slice(start, end));
