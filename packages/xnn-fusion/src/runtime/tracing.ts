import { defineDomain } from '@heddle/hip-callbacks';

/**
 * `compile` turns a graph into a program, and `load` packs its weights. `kernel` is one step of a `run`, from start to
 * finish on the thread that drives it. Another thread's part of that step is a `help` call of `@heddle/tasking`.
 */
export const domain = defineDomain('xnn-fusion', ['compile', 'load', 'run', 'kernel'], {
  attributes: { kernel: ['flops', 'bytes'] },
});

/**
 * The rest of what comes before a first run. `target` marks the choice of an instruction set, `build-graph` calls a
 * builder, `codegen` makes and links a program's code, and `warm-up` lasts until a pool's first worker answers. They
 * have a domain of their own because two versions of this package in one process must define `xnn-fusion` alike.
 */
export const setupDomain = defineDomain('xnn-fusion-setup', ['target', 'build-graph', 'codegen', 'warm-up']);
