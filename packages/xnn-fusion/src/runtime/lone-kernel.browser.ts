/** It is never called, since `threadsAtHand` is 1 in a browser. */
export const shareKernel = undefined;
