// Packed weights on disk. An entry lists some by their keys, and its appendix holds them. That is mapped where the system
// allows it, so processes that run one model share its pages.
import { readSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import type { Placed, WeightStore } from '../compile/weights.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import { type CacheFolder, type Entry, tagOf } from './folder.js';

const SUFFIX = '.weights';
const ALIGNMENT = 64;
/** About a millisecond of summing. */
const BYTES_PER_YIELD = 2 ** 22;

/** A key, where its bytes start in the appendix, their length, their checksum, and whether they are a table. */
type Listing = readonly [key: string, offset: number, bytes: number, checksum: number, isTable: boolean];

export interface WeightBytes {
  readonly bytes: Uint8Array;
  /** Whether they are not packed, as a table of embeddings is not. A run may then read few of them. */
  readonly isTable: boolean;
}

function* checksumOf(bytes: Uint8Array, onSummed?: (piece: Uint8Array) => void): Generator<void, number> {
  let checksum = 0;
  for (let at = 0; at < bytes.length; at += BYTES_PER_YIELD) {
    const piece = bytes.subarray(at, at + BYTES_PER_YIELD);
    checksum = crc32(piece, checksum);
    onSummed?.(piece);
    yield;
  }
  return checksum;
}

/** An entry, which is open for as long as any of its weights is in use. */
class WeightFile {
  readonly listings: ReadonlyMap<string, Listing>;
  readonly #entry: Entry;
  #mapping: Placed | undefined;
  #users = 1;

  constructor(entry: Entry) {
    this.#entry = entry;
    this.listings = new Map((entry.value as Listing[]).map((listing) => [listing[0], listing]));
  }

  /** Gives `undefined` if the bytes are damaged. */
  *acquire(key: string): Generator<void, Placed | undefined> {
    const [, offset, bytes, checksum, isTable] = this.listings.get(key) as Listing;
    if (offset + bytes > this.#entry.appendix.bytes) return undefined;
    const placed = this.#place(offset, bytes);
    let isSound = false;
    try {
      const heap = getHeap();
      const onSummed = isTable && this.#mapping ? (piece: Uint8Array) => heap.forgetMapped(piece) : undefined;
      isSound = (yield* checksumOf(heap.bytes(placed.address, bytes), onSummed)) === checksum;
      return isSound ? placed : undefined;
    } finally {
      if (!isSound) placed.dispose();
    }
  }

  release(): void {
    if (--this.#users > 0) return;
    this.#mapping?.dispose();
    this.#entry[Symbol.dispose]();
  }

  #place(offset: number, bytes: number): Placed {
    const [heap, { appendix }] = [getHeap(), this.#entry];
    const mapping = (this.#mapping ??= heap.mapFile(appendix, appendix.bytes));
    if (mapping) {
      this.#users++;
      return { address: mapping.address + offset, dispose: () => this.release() };
    }
    const block = heap.allocate(bytes, 'weights');
    try {
      readSync(appendix.descriptor, heap.bytes(addressOf(block), bytes), 0, bytes, appendix.offset + offset);
    } catch {
      // A failed read is reported as damage, when the caller's checksum does not match.
    }
    return { address: addressOf(block), dispose: () => block.free() };
  }
}

/** The weights in a folder as it is now, for one load of a program. What it has given stays valid when it is disposed. */
export class StoredWeights implements WeightStore, Disposable {
  readonly #folder: CacheFolder;
  readonly #prefix: string;
  readonly #files = new Map<string, WeightFile>();

  /** @param machine Names all that a packing depends on beside its key. */
  constructor(folder: CacheFolder, machine: string) {
    this.#folder = folder;
    this.#prefix = `${machine}-`;
    for (const name of folder.list()) {
      const entry = name.startsWith(this.#prefix) && name.endsWith(SUFFIX) && folder.openEntry(name);
      if (entry) this.#files.set(name, new WeightFile(entry));
    }
  }

  has(key: string): boolean {
    for (const { listings } of this.#files.values()) if (listings.has(key)) return true;
    return false;
  }

  *acquire(key: string): Generator<void, Placed | undefined> {
    for (const [name, file] of this.#files) {
      if (!file.listings.has(key)) continue;
      const placed = yield* file.acquire(key);
      if (placed) return placed;
      this.#files.delete(name);
      this.#folder.remove(name);
      file.release();
    }
    return undefined;
  }

  /** Writes those of these weights that the folder lacks, and gives whether it now has all. */
  *save(weights: ReadonlyMap<string, WeightBytes>): Generator<void, boolean> {
    const listings: Listing[] = [];
    const parts: Uint8Array[] = [];
    let offset = 0;
    for (const [key, { bytes, isTable }] of weights) {
      if (this.has(key)) continue;
      listings.push([key, offset, bytes.length, yield* checksumOf(bytes), isTable]);
      const padding = new Uint8Array(ALIGNMENT - (bytes.length % ALIGNMENT));
      parts.push(bytes, padding);
      offset += bytes.length + padding.length;
    }
    // The name follows from the keys, so processes that compile the same program at once write one file, and not one
    // each.
    const name = this.#prefix + tagOf(listings.map(([key]) => key).join()) + SUFFIX;
    return listings.length === 0 || (yield* this.#folder.writeEntry(name, listings, { appendix: parts }));
  }

  [Symbol.dispose](): void {
    for (const file of this.#files.values()) file.release();
    this.#files.clear();
  }
}
