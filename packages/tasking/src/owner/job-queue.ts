import type { Job } from './job.js';

/** The jobs of one priority and depth. `front` holds the oldest in reverse, and `back` the newest in order. */
interface Level {
  readonly priority: number;
  readonly depth: number;
  front: Job[];
  back: Job[];
}

const precedes = (a: Level, b: Level) => (a.priority === b.priority ? a.depth > b.depth : a.priority > b.priority);

/**
 * Jobs that no worker has yet. The highest priority comes first; then the deepest, which bounds how many parents are
 * suspended at once; then the oldest. A job that is aborted while it waits is skipped later.
 *
 * An operation takes amortised constant time, and logarithmic time in the number of levels where it adds or drops one.
 */
export class JobQueue {
  /** A binary heap of the levels that may hold jobs. */
  readonly #heap: Level[] = [];
  readonly #levels = new Map<string, Level>();

  push(job: Job): void {
    this.#levelOf(job).back.push(job);
  }

  /** Puts a job before all others of its priority and depth. */
  unshift(job: Job): void {
    this.#levelOf(job).front.push(job);
  }

  peek(): Job | undefined {
    while (this.#heap.length > 0) {
      const level = this.#heap[0];
      if (level.front.length > 0) {
        const job = level.front[level.front.length - 1];
        if (!job.isDone) return job;
        level.front.pop();
      } else if (level.back.length > 0) {
        [level.front, level.back] = [level.back.reverse(), level.front];
      } else if (this.#heap.length > 1) {
        this.#dropFirstLevel();
      } else {
        // The last level is kept, because the next job is likely to need it.
        break;
      }
    }
    return undefined;
  }

  shift(): Job | undefined {
    return this.peek() && this.#heap[0].front.pop();
  }

  #levelOf({ options: { priority, depth } }: Job): Level {
    const heap = this.#heap;
    if (heap.length > 0 && heap[0].priority === priority && heap[0].depth === depth) return heap[0];
    const known = this.#levels.get(`${priority} ${depth}`);
    if (known) return known;
    const level: Level = { priority, depth, front: [], back: [] };
    this.#levels.set(`${priority} ${depth}`, level);
    let at = heap.length;
    for (let parent; at > 0 && precedes(level, heap[(parent = (at - 1) >> 1)]); at = parent) heap[at] = heap[parent];
    return (heap[at] = level);
  }

  #dropFirstLevel(): void {
    const heap = this.#heap;
    this.#levels.delete(`${heap[0].priority} ${heap[0].depth}`);
    const last = heap.pop() as Level;
    let at = 0;
    for (let child; (child = 2 * at + 1) < heap.length; at = child) {
      if (child + 1 < heap.length && precedes(heap[child + 1], heap[child])) child++;
      if (!precedes(heap[child], last)) break;
      heap[at] = heap[child];
    }
    heap[at] = last;
  }
}
