import type * as Node from './async-context.js';

/** A browser has no way to carry a value across `await`. */
export const makeAsyncContext: typeof Node.makeAsyncContext = () => undefined;
