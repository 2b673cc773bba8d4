/*
 * A *tally* is a row of sums for each slot, behind counters and histograms.
 *
 *   table:  the address of each slot's row, or 0
 *   row:    owner's id + 1 (padded to 64 bits) | sums (f64) | what the sums were when the owner came (f64)
 *
 * Only a slot's owner writes its row, so adding is a plain write. A row is never cleared: the slot's next owner adds
 * on top. Hence a total, the sum of the rows, needs no hand-over when a thread dies, and cannot dip or count twice.
 */
import { inspect } from 'node:util';
import { threadId } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import { type Declaration, describe, locate, type Place, quoteName } from '../registry/directory.js';
import { onMove, registryLimits } from '../registry/registry.js';
import { ownSlot, slotsUsed, threads, type ThreadValue } from '../threads/threads.js';

/** Tells apart the series of one counter or histogram. Order does not matter, and a number equals its text. */
export type Labels = Readonly<Record<string, string | number>>;

/** The name of one series, as JSON: the quoted name, then the sorted labels if it has any. */
export function seriesName(name: string, labels: Labels): string {
  const quoted = quoteName(name);
  const isValue = (value: unknown): boolean => typeof value === 'string' || typeof value === 'number';
  if (typeof labels !== 'object' || labels === null || Array.isArray(labels) || !Object.values(labels).every(isValue)) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The labels of ${quoted} are ${inspect(labels)}. Give an object of strings or numbers, such as { route: '/a' }.`,
    );
  }
  const keys = Object.keys(labels).sort();
  if (keys.length === 0) return quoted;
  return `${quoted} ${JSON.stringify(Object.fromEntries(keys.map((key) => [key, String(labels[key])])))}`;
}

/** The inverse of `seriesName`. */
export function parseSeriesName(series: string): { name: string; labels: Record<string, string> } {
  let end = 1;
  while (series[end] !== '"') end += series[end] === '\\' ? 2 : 1;
  return {
    name: JSON.parse(series.slice(0, end + 1)) as string,
    labels: JSON.parse(series.slice(end + 1) || '{}') as Record<string, string>,
  };
}

export class Tally {
  /** This thread's sums, once `claim()` has run. */
  own: Float64Array | undefined;
  readonly what: string;
  readonly #width: number;
  #place: Place;

  constructor(declaration: Declaration, width: number) {
    this.what = describe(declaration);
    this.#width = width;
    this.#place = locate(declaration, registryLimits().threads);
    onMove(() => {
      const before = this.own && new Float64Array(this.own.buffer, this.own.byteOffset, 2 * width);
      this.#place = locate(declaration, registryLimits().threads);
      this.own = undefined;
      if (!before) return;
      const own = this.claim();
      for (let i = 0; i < width; i++) own[i] += before[i] - before[width + i];
      // Another copy of this package must not carry the same counts over again.
      before.copyWithin(width, 0, width);
    });
  }

  claim(): Float64Array {
    const { arena, address } = this.#place;
    const width = this.#width;
    const row = arena.follow(address + ownSlot(), 2 + 4 * width, `a thread's part of the ${this.what}`);
    const sums = row / 2 + 1;
    if (Atomics.load(arena.i32, row) !== threadId + 1) {
      Atomics.store(arena.i32, row, 0);
      arena.f64.copyWithin(sums + width, sums, sums + width);
      Atomics.store(arena.i32, row, threadId + 1);
    }
    return (this.own = arena.f64.subarray(sums, sums + width));
  }

  total(): number[] {
    const { arena, address } = this.#place;
    const total = new Array<number>(this.#width).fill(0);
    for (let slot = 0, used = slotsUsed(); slot < used; slot++) {
      const row = Atomics.load(arena.i32, address + slot);
      if (row !== 0) for (let i = 0; i < total.length; i++) total[i] += arena.f64[row / 2 + 1 + i];
    }
    return total;
  }

  byThread<T>(convert: (sums: number[]) => T, live = threads()): ThreadValue<T>[] {
    const { arena, address } = this.#place;
    const width = this.#width;
    return live.flatMap((thread) => {
      const row = Atomics.load(arena.i32, address + thread.slot);
      if (row === 0 || Atomics.load(arena.i32, row) !== thread.id + 1) return [];
      const first = row / 2 + 1;
      const sums = Array.from({ length: width }, (_, i) => arena.f64[first + i] - arena.f64[first + width + i]);
      return Atomics.load(arena.i32, row) === thread.id + 1 ? [{ thread, value: convert(sums) }] : [];
    });
  }
}
