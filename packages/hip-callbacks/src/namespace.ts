/**
 * Starts the name of everything that this package keeps in shared memory. Raise the number with any change to the
 * meaning of those bytes, so that two versions in one process keep apart.
 */
export const NAMESPACE = '@heddle/hip-callbacks:1';
