/** It is never called, since `threadsReady` is 1 in a browser. */
export const shareKernel = undefined;
