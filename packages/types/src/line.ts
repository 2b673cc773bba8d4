interface Waiter {
  readonly admit: () => void;
  next: Waiter | undefined;
  hasLeft: boolean;
}

/**
 * The callbacks of each signal, which share one listener. Node.js takes linear time to add a listener, and warns of
 * more than ten.
 */
const abortCallbacks = new WeakMap<AbortSignal, { callbacks: Set<() => void>; listener: () => void }>();

/** Calls `callback` when the signal aborts, unless the function that this returns is called first. */
function onAbort(signal: AbortSignal, callback: () => void): () => void {
  const shared = abortCallbacks.get(signal) ?? {
    callbacks: new Set<() => void>(),
    listener: (): void => shared.callbacks.forEach((each) => each()),
  };
  abortCallbacks.set(signal, shared);
  if (shared.callbacks.size === 0) signal.addEventListener('abort', shared.listener);
  shared.callbacks.add(callback);
  return () => {
    shared.callbacks.delete(callback);
    if (shared.callbacks.size === 0) signal.removeEventListener('abort', shared.listener);
  };
}

/**
 * A FIFO wait queue for asynchronous callers, held as a linked list. Joining, leaving on abort and admitting each take
 * constant time, however many wait.
 */
export class Line {
  #first: Waiter | undefined;
  #last: Waiter | undefined;

  /** Whether nobody waits. */
  get isEmpty(): boolean {
    return this.#first === undefined;
  }

  /**
   * Joins the end of the queue, and resolves when `admitNext` reaches this caller. If `signal` aborts first, the caller
   * leaves the queue, and the promise rejects with the error that `abort` returns.
   */
  join(signal?: AbortSignal, abort?: () => Error): Promise<void> {
    return new Promise((resolve, reject) => {
      if (signal?.aborted) return reject(abort?.());
      const leave = (): void => {
        stopListening?.();
        waiter.hasLeft = true;
        reject(abort?.());
      };
      const stopListening = signal && onAbort(signal, leave);
      const waiter: Waiter = { admit: () => resolve(stopListening?.()), next: undefined, hasLeft: false };
      if (this.#last) this.#last.next = waiter;
      else this.#first = waiter;
      this.#last = waiter;
    });
  }

  /** Wakes the caller that has waited longest. Returns whether there was one. */
  admitNext(): boolean {
    let waiter = this.#first;
    while (waiter?.hasLeft) waiter = waiter.next;
    this.#first = waiter?.next;
    if (!this.#first) this.#last = undefined;
    waiter?.admit();
    return waiter !== undefined;
  }
}
