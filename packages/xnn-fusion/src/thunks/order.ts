// Which thunks of a sequence must wait for which.
import { type BufferSlice, type BufferUse, slicesOverlap } from './thunk.js';

/** The edges of a sequence, by position. Every edge points forwards. */
export interface Order {
  readonly predecessors: readonly (readonly number[])[];
  readonly successors: readonly (readonly number[])[];
}

const endOf = ({ offset, size }: BufferSlice): number => offset + size;
const covers = (outer: BufferSlice, inner: BufferSlice): boolean =>
  outer.offset <= inner.offset && endOf(inner) <= endOf(outer);

/** Orders two thunks when their slices overlap and one writes. An edge that others imply may be left out. */
export function orderOf(thunks: readonly (readonly BufferUse[])[]): Order {
  const earlier = new Map<number, (BufferUse & { position: number })[]>();
  const successors = thunks.map((): number[] => []);
  const predecessors = thunks.map((uses, position) => {
    const found = new Set<number>();
    for (const { slice, access } of uses) {
      const others = earlier.get(slice.index) ?? [];
      for (const other of others) {
        const races = (access === 'write' || other.access === 'write') && slicesOverlap(slice, other.slice);
        if (races && other.position !== position) found.add(other.position);
      }
      // Whatever would race with a use that this write covers races with the write too, and so comes after both.
      const kept = access === 'write' ? others.filter((other) => !covers(slice, other.slice)) : others;
      kept.push({ slice, access, position });
      earlier.set(slice.index, kept);
    }
    for (const before of found) successors[before].push(position);
    return Object.freeze([...found].sort((a, b) => a - b));
  });
  return { predecessors, successors };
}

/** The same bytes in the fewest slices: the reads, then the writes. */
export function mergeUses(uses: readonly BufferUse[]): BufferUse[] {
  return (['read', 'write'] as const).flatMap((access) => {
    const slices = uses.filter((use) => use.access === access).map((use) => use.slice);
    const merged: BufferSlice[] = [];
    for (const slice of slices.sort((a, b) => a.index - b.index || a.offset - b.offset)) {
      const last = merged.at(-1);
      if (last?.index !== slice.index || endOf(last) < slice.offset) merged.push(slice);
      else merged[merged.length - 1] = { ...last, size: Math.max(endOf(last), endOf(slice)) - last.offset };
    }
    return merged.map((slice) => Object.freeze({ slice: Object.freeze(slice), access }));
  });
}
