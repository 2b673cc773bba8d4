/*
 * Node aborts the whole process if a thread is terminated while `require` links an ES module. So a worker says when it
 * is inside `require`, and the owner then leaves it to end itself, as it next enters or leaves one.
 */

/** How many calls of `require` the worker is inside. */
const DEPTH = 0;
/** 1 once the owner wants the worker to end. */
const CLOSED = 1;

/** Each side writes its own word before it reads the other's, so at least one of them sees that they have met. */
export class RequireGate {
  readonly memory: SharedArrayBuffer;
  readonly #words: Int32Array;

  constructor(memory = new SharedArrayBuffer(8)) {
    this.memory = memory;
    this.#words = new Int32Array(memory);
  }

  /** For the worker: counts a call in or out, and says whether it may go on. */
  pass(step: 1 | -1): boolean {
    Atomics.add(this.#words, DEPTH, step);
    if (Atomics.load(this.#words, CLOSED) === 0) return true;
    Atomics.store(this.#words, DEPTH, 0);
    Atomics.notify(this.#words, DEPTH);
    return false;
  }

  /** For the owner: lets no further `require` begin, and says whether none is under way. */
  close(): boolean {
    Atomics.store(this.#words, CLOSED, 1);
    return Atomics.load(this.#words, DEPTH) === 0;
  }

  /** For the owner, after `close`: blocks for at most `ms`, until none is under way. */
  wait(ms: number): void {
    const depth = Atomics.load(this.#words, DEPTH);
    if (depth > 0) Atomics.wait(this.#words, DEPTH, depth, ms);
  }
}
