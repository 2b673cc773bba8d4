/*
 * Puts parents before their children. A span can be started only once its parent's is, but a call is recorded when it
 * ends, so the records of another thread come children first:
 *
 *   kernel (parent: run)    waits
 *   run (parent: task)      waits
 *   task (cause: submit)    `submit` is known, so `task` is defined, which releases `run`, which releases `kernel`
 */

/** How many calls of each op stay known after they have ended, for children that come later. */
const REMEMBERED_PER_OP = 16_384;
/** Past this many waiting records, the oldest give up, so that a parent which never ends cannot fill the memory. */
const MAX_WAITING = 100_000;

/** Gets the parent's value, or undefined if the parent never came. */
type Action<Value> = (parent: Value | undefined) => void;

interface Waiter<Value> {
  readonly id: number;
  readonly action: Action<Value>;
}

/** What is known of recent calls, by correlation id, and the actions that wait for a call that is not known yet. */
export class ParentTable<Value> {
  readonly #values = new Map<number, Value>();
  /** A ring of ids for each op, so that a flood of kernels does not push out the submission of a long task. */
  readonly #rings = new Map<string, { readonly ids: number[]; next: number }>();
  /** By the id of the missing parent, oldest first. */
  readonly #waiting = new Map<number, { readonly since: number; readonly waiters: Waiter<Value>[] }>();
  /** For each call that waits, the id that it waits for. */
  readonly #awaited = new Map<number, number>();
  readonly #ready: (() => void)[] = [];

  get(id: number): Value | undefined {
    return this.#values.get(id);
  }

  /** Makes a call known, and runs what waited for it. It stays known until it is retired. */
  define(id: number, value: Value): void {
    this.#values.set(id, value);
    this.#release(id, value);
  }

  /** Lets a call be forgotten once enough later calls of the same op have been retired. */
  retire(id: number, op: string): void {
    let ring = this.#rings.get(op);
    if (!ring) this.#rings.set(op, (ring = { ids: [], next: 0 }));
    this.#values.delete(ring.ids[ring.next]);
    ring.ids[ring.next] = id;
    ring.next = (ring.next + 1) % REMEMBERED_PER_OP;
  }

  /** Runs the action of the call `id` now if `parentId` is known or 0, and otherwise when it is defined or given up on. */
  afterParent(id: number, parentId: number, now: number, action: Action<Value>): void {
    if (parentId === 0 || this.#values.has(parentId)) return action(this.#values.get(parentId));
    let list = this.#waiting.get(parentId);
    if (!list) this.#waiting.set(parentId, (list = { since: now, waiters: [] }));
    list.waiters.push({ id, action });
    this.#awaited.set(id, parentId);
  }

  /** Gives up on the parents that have been missing since before `time`, and on more if too many calls wait. */
  expire(time: number): void {
    for (const [parentId, { since }] of this.#waiting) {
      if (since >= time && this.#awaited.size <= MAX_WAITING) return;
      // The parent may be here and waiting for its own. Only the topmost is given up on, so the rest keep their links.
      const chain = new Set([parentId]);
      for (const id of chain) chain.add(this.#awaited.get(id) ?? id);
      for (const id of [...chain].reverse()) this.#release(id, undefined);
    }
  }

  /** Actions define further calls. They go through a list and not by recursion, since a chain may be of any length. */
  #release(parentId: number, value: Value | undefined): void {
    const waiters = this.#waiting.get(parentId)?.waiters;
    if (!waiters) return;
    this.#waiting.delete(parentId);
    const isOutermost = this.#ready.length === 0;
    for (const { id, action } of waiters) {
      this.#awaited.delete(id);
      this.#ready.push(() => action(value));
    }
    if (!isOutermost) return;
    try {
      for (const action of this.#ready) action();
    } finally {
      this.#ready.length = 0;
    }
  }
}
