import type { WorkerSettings } from '../options.js';

const MB = 2 ** 20;

/** Tells when a worker has reached `recycleAfterTasks` or `recycleAboveMb`. */
export class RecycleLimits {
  /** Which limit has been reached, in words, once one has. */
  reached: string | undefined;
  readonly #settings: WorkerSettings;
  #started = 0;

  private constructor(settings: WorkerSettings) {
    this.#settings = settings;
  }

  /** Undefined for a pool that recycles no workers. */
  static of(settings: WorkerSettings): RecycleLimits | undefined {
    const isLimited = settings.recycleAfterTasks < Infinity || settings.recycleAboveMb < Infinity;
    return isLimited ? new RecycleLimits(settings) : undefined;
  }

  taskStarted(): void {
    if (++this.#started >= this.#settings.recycleAfterTasks) this.reached ??= `it has started ${this.#started} tasks`;
  }

  taskFinished(): void {
    if (this.#settings.recycleAboveMb === Infinity) return;
    // `process.memoryUsage()` would read a file too, for the resident size of the whole process.
    const heap = process.getBuiltinModule('node:v8').getHeapStatistics();
    const mb = (heap.used_heap_size + heap.external_memory) / MB;
    if (mb > this.#settings.recycleAboveMb) this.reached ??= `it holds ${Math.ceil(mb)} MB`;
  }
}
