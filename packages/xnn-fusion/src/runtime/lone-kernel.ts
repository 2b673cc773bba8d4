// Runs a kernel that belongs to no program, such as one that packs weights, on the pool's workers. It is used only when
// they have booted already.
import { getThreadPool, task } from '@heddle/tasking';
import { clientOf } from './heap-client.js';
import { DRIVER_MODULE } from './module-urls.js';
import type { Engine } from './program.js';

// Indices of the words that tell the loop what to run. They are written before it starts, and not again until it has
// ended.
const CODE = 0;
const ARGUMENTS = 1;
const FIRST_ITEM = 2;

export function runLoneItems(
  begin: number,
  end: number,
  memory: WebAssembly.Memory,
  engine: Engine,
  call: Uint32Array,
): void {
  clientOf(memory).caller(engine)(call[CODE], call[ARGUMENTS], call[FIRST_ITEM] + begin, call[FIRST_ITEM] + end);
}

export interface SharedKernel extends Disposable {
  run(begin: number, end: number): void;
}

export function shareKernel(
  memory: WebAssembly.Memory,
  engine: Engine,
  code: number,
  args: number,
  threads: number,
): SharedKernel {
  const call = new Uint32Array(new SharedArrayBuffer(12));
  call.set([code, args]);
  const loop = getThreadPool().loopSync(task(DRIVER_MODULE, 'runLoneItems', runLoneItems), [memory, engine, call]);
  return {
    run(begin, end) {
      call[FIRST_ITEM] = begin;
      loop.runSync(end - begin, { threads });
    },
    [Symbol.dispose]: () => loop[Symbol.dispose](),
  };
}
