import { defineDomain } from '@heddle/hip-callbacks';

/**
 * `compile` turns a graph into a program, and `load` packs its weights. `kernel` is one step of a `run`, from start to
 * finish on the thread that drives it. Another thread's part of that step is a `help` call of `@heddle/tasking`.
 */
export const domain = defineDomain('xnn-fusion', ['compile', 'load', 'run', 'kernel'], {
  attributes: { kernel: ['flops', 'bytes'] },
});
