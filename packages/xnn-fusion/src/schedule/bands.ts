// Bounds inference for a chain of kernels; `chains.ts` has an example. The last kernel's items are cut into bands.
// Working backward from the bytes that a band reads, this finds which items of each earlier kernel the band needs, and
// which bytes of each intermediate must be in its window.
import { sizeOf } from '@heddle/types';
import { type Footprint, shiftOf } from '../kernels/footprint.js';
import type { Buffer } from './steps.js';

/**
 * An operand in a buffer that one of the chain's kernels passes to another. Its footprint counts from the buffer's
 * start.
 */
export interface Stream extends Footprint {
  readonly buffer: Buffer;
  readonly writes: boolean;
}

/** Two entries for each band: the start and the end of a range. From band to band, neither ever goes down. */
export type Ranges = number[];

/** A binary search for the first of `count` items for which `holds`. It must hold for all later ones too. */
function firstItem(count: number, holds: (item: number) => boolean): number {
  let low = 0;
  for (let high = count; low < high;) {
    const middle = (low + high) >>> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Widens `ranges` to take in the bytes that a stream touches for these items. */
function include(ranges: Ranges | undefined, stream: Stream, items: Ranges): Ranges {
  return items.map((item, i) =>
    i % 2 === 0
      ? Math.min(ranges?.[i] ?? Infinity, Math.max(stream.low + shiftOf(stream, item), 0))
      : Math.max(ranges?.[i] ?? 0, stream.high + shiftOf(stream, item - 1)),
  );
}

/** For each band, the items of a kernel that write the bytes that later kernels need. */
function itemsWriting(streams: readonly Stream[], needs: ReadonlyMap<Buffer, Ranges>, bands: number): Ranges {
  const count = sizeOf(streams[0].grid);
  const items: Ranges = [];
  for (let band = 0; band < bands; band++) {
    // Every item runs in some band, needed or not, because it may write a result too.
    let begin = band === 0 ? 0 : Math.min(items[2 * band - 1], count - 1);
    let end = band === bands - 1 ? count : 0;
    for (const stream of streams) {
      const need = stream.writes ? needs.get(stream.buffer) : undefined;
      if (!need) continue;
      begin = Math.min(
        begin,
        firstItem(count, (item) => stream.high + shiftOf(stream, item) > need[2 * band]),
      );
      end = Math.max(
        end,
        firstItem(count, (item) => stream.low + shiftOf(stream, item) >= need[2 * band + 1]),
      );
    }
    items.push(begin, Math.max(end, begin + 1, items[2 * band - 1] ?? 0));
  }
  return items;
}

/** `kernels` lists each kernel's streams, in the order in which they run. The last has at least `bands` items. */
export function inferBands(
  kernels: readonly (readonly Stream[])[],
  bands: number,
): { items: Ranges[]; bytes: Map<Buffer, Ranges> } {
  const needs = new Map<Buffer, Ranges>();
  const bytes = new Map<Buffer, Ranges>();
  const items: Ranges[] = [];
  for (const streams of kernels.toReversed()) {
    const count = sizeOf(streams[0].grid);
    const own =
      items.length > 0
        ? itemsWriting(streams, needs, bands)
        : Array.from({ length: 2 * bands }, (_, i) => Math.floor((Math.ceil(i / 2) * count) / bands));
    for (const stream of streams) {
      bytes.set(stream.buffer, include(bytes.get(stream.buffer), stream, own));
      if (!stream.writes) needs.set(stream.buffer, include(needs.get(stream.buffer), stream, own));
    }
    items.unshift(own);
  }
  return { items, bytes };
}
