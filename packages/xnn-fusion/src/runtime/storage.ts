import type { Block } from '@heddle/mem-stats';
import { arrayOf, byteLengthOf, type DataArray, HeddleError, sizeOf, type TensorType } from '@heddle/types';
import type { ConstantSource } from '../graph/ops.js';
import { addressOf, getHeap, type HeapBlock } from './heap.js';
import { localKey } from './local-key.js';
import { abortError } from './run.js';

/** A range of a storage's bytes that an execution reads or writes. */
export interface Access {
  readonly storage: Storage;
  readonly begin: number;
  readonly end: number;
  readonly writes: boolean;
}

interface OpenAccess extends Access {
  readonly finished: Promise<void>;
}

/** The heap memory behind a tensor. It is freed once its tensor is disposed and nothing else holds it. */
export class Storage {
  readonly address: number;
  readonly bytes: number;
  readonly type: TensorType;
  #key: string | undefined;
  readonly #memory: HeapBlock | Storage;
  #data: DataArray | undefined;
  #owners = 1;
  #holders = 1;
  /**
   * The unfinished reads and writes. They are two sets so that a new read need not scan the reads, which may be
   * thousands.
   */
  #reads: Set<OpenAccess> | undefined;
  #writes: Set<OpenAccess> | undefined;
  #watchers: Set<() => void> | undefined;
  disposed = false;

  /**
   * @param source A label under which to allocate new memory, a heap block to take over, or another storage. In the
   * last case this is an alias of that one's memory, with its own record of accesses.
   */
  constructor(type: TensorType, source: string | Block<number> | Storage, bytes = byteLengthOf(type)) {
    this.bytes = bytes;
    this.type = type;
    if (!(source instanceof Storage)) {
      this.address = addressOf(
        (this.#memory = typeof source === 'string' ? getHeap().allocate(bytes, source) : source),
      );
    } else {
      this.address = (this.#memory = source).address;
      source.retain();
    }
  }

  get key(): string {
    return (this.#key ??= localKey());
  }

  get data(): DataArray {
    return (this.#data ??= new (arrayOf(this.type.dtype))(getHeap().buffer, this.address, sizeOf(this.type.shape)));
  }

  /** Keeps the memory, even if the storage is disposed, until the matching `release`. */
  retain(): void {
    this.#holders++;
  }

  release(): void {
    if (--this.#holders > 0) return;
    if (this.#memory instanceof Storage) this.#memory.release();
    else this.#memory.free();
  }

  /** Adds an owner. The storage is disposed when each of its owners has disposed it. */
  share(): this {
    this.#owners++;
    return this;
  }

  dispose(): void {
    if (this.disposed || --this.#owners > 0) return;
    this.disposed = true;
    if (this.#watchers) for (const watcher of this.#watchers) watcher();
    this.release();
  }

  /** Calls `watcher` on disposal, unless the function that this returns is called first. */
  watch(watcher: () => void): () => void {
    (this.#watchers ??= new Set()).add(watcher);
    return () => this.#watchers?.delete(watcher);
  }

  /** The unfinished executions that an access would race with. */
  conflicts(begin: number, end: number, writes: boolean): Promise<void>[] {
    if (!this.#writes?.size && !(writes && this.#reads?.size)) return [];
    return [...(this.#writes ?? []), ...((writes && this.#reads) || [])]
      .filter((open) => Math.max(open.begin, begin) < Math.min(open.end, end))
      .map((open) => open.finished);
  }

  /** Throws if an access made right now would race with an execution. */
  checkIdle(begin: number, end: number, writes: boolean, what: string): void {
    if (this.conflicts(begin, end, writes).length === 0) return;
    throw new HeddleError(
      'FAILED_PRECONDITION',
      `${what}: an execution that has not finished is using this tensor. Await it first.`,
    );
  }

  /** Holds the memory, and records the access, until the function that this returns is called. */
  open(access: Access, finished: Promise<void>): () => void {
    const open = { ...access, finished };
    const all = access.writes ? (this.#writes ??= new Set()) : (this.#reads ??= new Set());
    all.add(open);
    this.retain();
    return () => {
      all.delete(open);
      this.release();
    };
  }
}

/** A constant node's elements, where they lie in a storage that never changes. */
export class StoredConstant implements ConstantSource {
  readonly storage: Storage;
  readonly address: number;
  key: string;
  readonly data: DataArray;

  constructor(storage: Storage, offset: number, { dtype, shape }: TensorType) {
    this.storage = storage;
    this.address = storage.address + offset;
    this.key = `${storage.key}+${offset}`;
    this.data = new (arrayOf(dtype))(getHeap().buffer, this.address, sizeOf(shape));
  }
}

/** Waits for promises that never reject, unless the signal aborts first. */
function allOrAbort(
  promises: readonly Promise<void>[],
  name: string,
  signal: AbortSignal | undefined,
): Promise<unknown> {
  if (!signal) return Promise.all(promises);
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(abortError(name, signal));
    if (signal.aborted) return abort();
    signal.addEventListener('abort', abort, { once: true });
    void Promise.all(promises).then(() => resolve(signal.removeEventListener('abort', abort)));
  });
}

/**
 * Runs `work` after the unfinished executions that its accesses conflict with, and makes later ones wait for it. Each
 * waits for all that it conflicts with, and not just the latest, so one that is aborted can leave at once without
 * letting its successors overtake the others.
 */
export async function withAccesses(
  accesses: readonly Access[],
  name: string,
  signal: AbortSignal | undefined,
  work: () => Promise<void> | void,
): Promise<void> {
  const earlier = accesses.flatMap(({ storage, begin, end, writes }) => storage.conflicts(begin, end, writes));
  let finish = (): void => {};
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const closers = accesses.map((access) => access.storage.open(access, finished));
  try {
    if (earlier.length > 0) await allOrAbort(earlier, name, signal);
    await work();
  } finally {
    for (const close of closers) close();
    finish();
  }
}
