import { defineDomain } from '@heddle/hip-callbacks';

/**
 * `compile` turns a graph into a program, and `load` packs its weights. `kernel` is one step of a `run`, from start to
 * finish on the thread that drives it; `items` is a part of that step on a thread that helps.
 */
export const domain = defineDomain('xnn-fusion', ['compile', 'load', 'run', 'kernel', 'items'], {
  attributes: { kernel: ['flops', 'bytes'] },
});
