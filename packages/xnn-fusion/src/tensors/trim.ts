import { existingHeap } from '../runtime/heap.js';

/** Gives the memory that this thread's tensor heap holds for reuse back to the system. It needs a native target. */
export const trimHeap = (): void => existingHeap()?.trim();
