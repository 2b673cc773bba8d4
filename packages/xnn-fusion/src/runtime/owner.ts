// The state behind `scope()`. An `Owner` is one open call of it, and holds the leases of the tensors made inside.
import { type AsyncContext, makeAsyncContext } from './async-context.js';
import type { Lease } from './lease.js';

/** The scope whose function is on the call stack. After an `await` there is none, and `context` knows it. */
let running: Owner | undefined;
let context: AsyncContext<Owner> | undefined;
/** How many open scopes use `context`. */
let followed = 0;

export const currentOwner = (): Owner | undefined => running ?? (followed > 0 ? context?.getStore() : undefined);

export class Owner {
  readonly outer = currentOwner();
  readonly #leases = new Set<Lease>();
  #isOpen = true;
  #isFollowed = false;

  /** Calls `work` with this as the current scope, and if it `followsAwaits`, keeps it current after each `await`. */
  run<T>(work: () => T, followsAwaits: boolean): T {
    const before = running;
    // eslint-disable-next-line @typescript-eslint/no-this-alias -- the variable is the module's record of the scope
    running = this;
    try {
      if (!followsAwaits || !(context ??= makeAsyncContext())) return work();
      this.#isFollowed = true;
      followed++;
      return context.run(this, work);
    } finally {
      running = before;
    }
  }

  /** Makes a lease end when this scope closes. If it has closed already, the scope around it takes the lease. */
  adopt(lease: Lease): void {
    if (this.#isOpen) lease.scope = this.#leases.add(lease);
    else this.outer?.adopt(lease);
  }

  /** Hands a lease to the scope around it, if it is this one's. */
  passOn(lease: Lease): void {
    if (!this.#leases.delete(lease)) return;
    lease.scope = undefined;
    this.outer?.adopt(lease);
  }

  close(): void {
    this.#isOpen = false;
    if (this.#isFollowed && --followed === 0) context?.disable();
    for (const lease of this.#leases) lease.end();
  }
}
