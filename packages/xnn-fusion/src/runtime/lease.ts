// Frees the tensors that their users forget. A lease is one tensor's claim on its storage, and goes through three states:
//
//   young    it holds its tensor. Most tensors are disposed now, which costs nothing more.
//   watched  the turn of the event loop has ended, or memory is short. It holds its tensor weakly, and is registered.
//   ended    the tensor was disposed, its scope closed, or it was found unreachable.
//
// The collector cannot see the tensor heap, and a registry's callbacks wait for the event loop. So when many bytes are
// undisposed, `reclaim` forces a collection and looks at the weak references itself.
import { setImmediate } from 'node:timers';
import { collectGarbage } from './collect.js';
import type { Storage } from './storage.js';

/** What made a lease's tensor. A `handle` is a second tensor on memory that another tensor owns. */
export type LeaseKind = 'result' | 'tensor' | 'constant' | 'handle';

/**
 * No collection is forced until this many bytes are undisposed. One takes 5 ms or more, which is small beside filling
 * them.
 */
const LEAST_LIMIT_BYTES = 256 * 2 ** 20;
/** About what a tensor's objects take on JavaScript's heap, so that many tiny tensors count too. */
const OVERHEAD_BYTES = 1024;

const young: Lease[] = [];
const watched = new Set<Lease>();
const collected = new FinalizationRegistry<Lease>((lease) => lease.end());
let isSweepDue = false;
/** The bytes of the reclaimable leases that have not ended, and the total at which a collection is next forced. */
let [undisposedBytes, limitBytes] = [0, LEAST_LIMIT_BYTES];

/**
 * Tensors that must stay reachable. Code that keeps only a tensor's storage or address while it allocates pushes the
 * tensor here meanwhile: the caller may hold no other reference, and the engine drops a variable after its last use.
 */
export const keptAlive: unknown[] = [];

export class Lease {
  readonly storage: Storage;
  readonly kind: LeaseKind;
  isEnded = false;
  /** The leases of the scope that ends it, if it has one. */
  scope: Set<Lease> | undefined;
  /**
   * Whether `reclaim` may end it. The compiler holds constants by their storage alone, and a user may hold an unsafe
   * view without its tensor, so those wait for the event loop.
   */
  isReclaimable: boolean;
  readonly #weight: number;
  #tensor: object | undefined;
  #weakTensor: WeakRef<object> | undefined;
  /** Its index in `young`, or -1 once it is watched. */
  #place: number;

  constructor(tensor: object, storage: Storage, kind: LeaseKind) {
    this.storage = storage;
    this.kind = kind;
    this.isReclaimable = kind === 'result' || kind === 'tensor';
    this.#weight = this.isReclaimable ? storage.bytes + OVERHEAD_BYTES : 0;
    // The check comes before this tensor's bytes are added. Otherwise one large tensor, made and disposed in a loop,
    // would force a collection each time.
    if (undisposedBytes > limitBytes) reclaim();
    undisposedBytes += this.#weight;
    this.#tensor = tensor;
    this.#place = young.push(this) - 1;
    if (!isSweepDue) sweepSoon();
  }

  get isAbandoned(): boolean {
    return this.isReclaimable && this.#weakTensor !== undefined && this.#weakTensor.deref() === undefined;
  }

  /** Goes from young to watched. The caller must have taken the lease out of `young`. */
  watch(): void {
    const tensor = this.#tensor as object;
    collected.register(tensor, this, this);
    if (this.isReclaimable) this.#weakTensor = new WeakRef(tensor);
    watched.add(this);
    this.#tensor = undefined;
    this.#place = -1;
  }

  end(): void {
    if (this.isEnded) return;
    this.isEnded = true;
    undisposedBytes -= this.#weight;
    this.scope?.delete(this);
    if (this.#place < 0) {
      collected.unregister(this);
      watched.delete(this);
    } else {
      const last = young.pop() as Lease;
      if (last !== this) young[(last.#place = this.#place)] = last;
    }
    this.storage.dispose();
  }
}

function watchYoung(): void {
  for (const lease of young.splice(0)) lease.watch();
}

function sweepSoon(): void {
  isSweepDue = true;
  setImmediate(() => {
    isSweepDue = false;
    watchYoung();
  }).unref();
}

/** Frees the tensors that nothing can reach, and returns whether there were any. */
export function reclaim(): boolean {
  const before = undisposedBytes;
  if (before === 0) return false;
  watchYoung();
  collectGarbage();
  for (const lease of watched) if (lease.isAbandoned) lease.end();
  // With the limit doubling, a program that really holds many tensors pays for only a few collections.
  limitBytes = Math.max(LEAST_LIMIT_BYTES, 2 * undisposedBytes);
  return undisposedBytes < before;
}

/** Tells a user whose heap is full what is undisposed, and what to do about it. It is empty if nothing is. */
export function explainUndisposed(): string {
  const leases = [...young, ...watched].filter(({ kind }) => kind === 'result' || kind === 'tensor');
  if (leases.length === 0) return '';
  const results = leases.filter(({ kind }) => kind === 'result').length;
  const mebibytes = Math.ceil(leases.reduce((sum, { storage }) => sum + storage.bytes, 0) / 2 ** 20);
  return (
    `${results} result(s) and ${leases.length - results} other tensor(s) are undisposed, and hold ${mebibytes} MiB. ` +
    'In a loop, dispose() of each result, reuse one with run(inputs, { out }), or put the body in scope(). '
  );
}
