import { type DataArray, HeddleError, type TensorType } from '@heddle/types';
import { arrayOf } from '../graph/dtype.js';
import type { ConstantSource } from '../graph/node.js';
import { byteLengthOf, sizeOf } from '../graph/shape.js';
import { addressOf, getHeap, type HeapBlock } from './heap.js';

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

let lastId = 0;

/** The heap memory behind a tensor. It is freed once its tensor is disposed and nothing else holds it. */
export class Storage {
  readonly address: number;
  readonly bytes: number;
  readonly #id = ++lastId;
  readonly #type: TensorType;
  readonly #block: HeapBlock;
  #data: DataArray | undefined;
  #holders = 1;
  #open: Set<OpenAccess> | undefined;
  #watchers: Set<() => void> | undefined;
  disposed = false;

  constructor(type: TensorType, label: string) {
    this.bytes = byteLengthOf(type);
    this.#type = type;
    this.#block = getHeap().allocate(this.bytes, label);
    this.address = addressOf(this.#block);
  }

  get key(): string {
    return `#${this.#id}`;
  }

  get data(): DataArray {
    return (this.#data ??= new (arrayOf(this.#type.dtype))(getHeap().buffer, this.address, sizeOf(this.#type.shape)));
  }

  retain(): void {
    this.#holders++;
  }

  release(): void {
    if (--this.#holders === 0) this.#block.free();
  }

  dispose(): void {
    if (this.disposed) return;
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
    if (!this.#open) return [];
    return [...this.#open]
      .filter((open) => (writes || open.writes) && open.begin < end && begin < open.end)
      .map((open) => open.finished);
  }

  /** Throws if an access made right now would race with an execution. */
  checkIdle(begin: number, end: number, writes: boolean, what: string): void {
    if (!this.#open?.size || this.conflicts(begin, end, writes).length === 0) return;
    throw new HeddleError(
      'FAILED_PRECONDITION',
      `${what}: an execution that has not finished is using this tensor. Await it first.`,
    );
  }

  /** Holds the memory, and records the access, until the function that this returns is called. */
  open(access: Access, finished: Promise<void>): () => void {
    const open = { ...access, finished };
    (this.#open ??= new Set()).add(open);
    this.retain();
    return () => {
      this.#open?.delete(open);
      this.release();
    };
  }
}

/** A constant node's elements, where they lie in a storage that never changes. */
export class StoredConstant implements ConstantSource {
  readonly storage: Storage;
  readonly address: number;
  readonly key: string;
  readonly data: DataArray;

  constructor(storage: Storage, offset: number, { dtype, shape }: TensorType) {
    this.storage = storage;
    this.address = storage.address + offset;
    this.key = `${storage.key}+${offset}`;
    this.data = new (arrayOf(dtype))(getHeap().buffer, this.address, sizeOf(shape));
  }
}

/** Runs `work` after the executions that its accesses would race with, and makes later ones wait for it in turn. */
export async function withAccesses(accesses: readonly Access[], work: () => Promise<void> | void): Promise<void> {
  const earlier = accesses.flatMap(({ storage, begin, end, writes }) => storage.conflicts(begin, end, writes));
  let finish = (): void => {};
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const closers = accesses.map((access) => access.storage.open(access, finished));
  try {
    if (earlier.length > 0) await Promise.all(earlier);
    await work();
  } finally {
    for (const close of closers) close();
    finish();
  }
}
