/*
 * An insert-only hash table in the arena, keyed by text.
 *
 *   table:  count | characters | cell 0 | cell 1 | ...      a cell is 0 or the address of an entry
 *   entry:  payload address | key length | metadata length | UTF-16 key, then metadata
 *
 * An entry is complete before the compare-and-swap that puts it in an empty cell, and never changes or moves. Threads
 * that insert the same key probe the same cells, so the loser of the swap finds the winner's entry there.
 */
import { type Arena, powerOfTwoAtLeast } from './arena.js';
import { exhausted } from './limits.js';

const COUNT = 0;
const CHARACTERS = 1;
const CELLS = 2;

const PAYLOAD = 0;
const KEY_LENGTH = 1;
const METADATA_LENGTH = 2;
const TEXT = 3;

/** The average that an entry may take, so that long keys cannot crowd everything else out of the arena. */
const CHARACTERS_PER_ENTRY = 256;

/** FNV-1a. */
function hash(text: string): number {
  let value = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) value = Math.imul(value ^ text.charCodeAt(i), 0x01000193);
  return value ^ (value >>> 15);
}

export class Table {
  readonly #arena: Arena;
  readonly #limit: 'registries' | 'strings';
  readonly #address: number;
  readonly #cells: number;

  constructor(arena: Arena, limit: 'registries' | 'strings') {
    this.#arena = arena;
    this.#limit = limit;
    this.#cells = powerOfTwoAtLeast(2 * arena.tableSizes[limit]);
    this.#address = arena.root(limit === 'strings' ? 'strings' : 'directory', CELLS + this.#cells);
  }

  /**
   * Returns the cell of `key`, or -1 if it is new and the table is full. A new key is entered with `metadata` and a
   * zeroed payload of `words` words.
   *
   * @param what Names the entry in the error, if the arena has no bytes left for it.
   * @param headroom How far the entry may take the table past its limit, as a fraction of its size, below 1.
   */
  insert(key: string, what: string, metadata = '', words = 0, headroom = 0): number {
    const { i32 } = this.#arena;
    const mask = this.#cells - 1;
    const first = hash(key);
    let fresh = 0;
    for (let probe = 0; probe <= mask; probe++) {
      const cell = (first + probe) & mask;
      if (this.#entry(cell) === 0) {
        if (fresh === 0 && this.#isFull(key.length, headroom)) {
          // Another thread may just have filled the table with this very key, so the cell is read again.
          if (this.#entry(cell) === 0) break;
        } else {
          fresh ||= this.#write(key, what, metadata, words);
          if (Atomics.compareExchange(i32, this.#address + CELLS + cell, 0, fresh) === 0) {
            Atomics.add(i32, this.#address + COUNT, 1);
            Atomics.add(i32, this.#address + CHARACTERS, key.length);
            return cell;
          }
        }
      }
      if (i32[this.#entry(cell) + KEY_LENGTH] === key.length && this.key(cell) === key) return cell;
    }
    return -1;
  }

  /** The error for an entry that `insert` had no room for. */
  fullError(what: string): Error {
    const { i32, limits } = this.#arena;
    const limit = limits[this.#limit];
    if (Atomics.load(i32, this.#address + COUNT) >= limit) return exhausted(what, limits, this.#limit);
    return exhausted(what, limits, this.#limit, ` of ${limit * CHARACTERS_PER_ENTRY} characters in all`);
  }

  /** The cells that hold an entry. */
  usedCells(): number[] {
    const used: number[] = [];
    for (let cell = 0; cell < this.#cells; cell++) if (this.#entry(cell) !== 0) used.push(cell);
    return used;
  }

  has(cell: number): boolean {
    return Number.isInteger(cell) && cell >= 0 && cell < this.#cells && this.#entry(cell) !== 0;
  }

  key(cell: number): string {
    const entry = this.#entry(cell);
    return this.#text(entry, 0, this.#arena.i32[entry + KEY_LENGTH]).toString('utf16le');
  }

  metadata(cell: number): string {
    const { i32 } = this.#arena;
    const entry = this.#entry(cell);
    return this.#text(entry, i32[entry + KEY_LENGTH], i32[entry + METADATA_LENGTH]).toString('utf16le');
  }

  payload(cell: number): number {
    return this.#arena.i32[this.#entry(cell) + PAYLOAD];
  }

  #entry(cell: number): number {
    return Atomics.load(this.#arena.i32, this.#address + CELLS + cell);
  }

  #isFull(characters: number, headroom: number): boolean {
    const { i32, limits, tableSizes } = this.#arena;
    const limit = limits[this.#limit] + headroom * tableSizes[this.#limit];
    return (
      Atomics.load(i32, this.#address + COUNT) >= limit ||
      Atomics.load(i32, this.#address + CHARACTERS) + characters > limit * CHARACTERS_PER_ENTRY
    );
  }

  #text(entry: number, start: number, length: number): Buffer {
    return Buffer.from(this.#arena.buffer, (entry + TEXT) * 4 + start * 2, length * 2);
  }

  #write(key: string, what: string, metadata: string, words: number): number {
    const arena = this.#arena;
    const text = key + metadata;
    const payload = words > 0 ? arena.allocate(words, what) : 0;
    const entry = arena.allocate(TEXT + Math.ceil(text.length / 2), what, 1);
    arena.i32.set([payload, key.length, metadata.length], entry);
    this.#text(entry, 0, text.length).write(text, 'utf16le');
    return entry;
  }
}
