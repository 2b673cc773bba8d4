// Resampling along one axis at coordinates that are known when the graph is built.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { clamp, padRank, range } from './shapes.js';
import { checkTableLength } from './tables.js';

/** An interpolation kernel: the weight of an element by its distance, which is 0 from `radius` on. */
export interface Filter {
  readonly radius: number;
  weight(distance: number): number;
}

export const linearFilter: Filter = { radius: 1, weight: (d) => Math.max(1 - d, 0) };

/** Keys' cubic convolution. */
export const cubicFilter = (a: number): Filter => ({
  radius: 2,
  weight: (d) => (d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0),
});

/** Widens a filter, so that it also removes the detail that a smaller output cannot hold. */
export const stretched = (filter: Filter, by: number): Filter => ({
  radius: filter.radius * by,
  weight: (d) => filter.weight(d / by),
});

/**
 * A filter with up to this many taps takes a gather for each tap, and adds them. A wider one takes one gather and a
 * sum.
 */
const MAX_UNROLLED_TAPS = 4;

/** Picks the elements at whole `positions` along an axis. Those outside it repeat the edge. */
export function pick(g: Subgraph, x: Value, axis: number, positions: readonly number[]): Value {
  const held = Int32Array.from(positions, (at) => clamp(at, 0, x.shape[axis] - 1));
  return g.gather(x, g.constant(held), axis);
}

/**
 * Interpolates `x` at `coordinates` along an axis.
 * @param excludeOutside Gives no weight to taps outside the axis, which otherwise repeat the edge.
 */
export function interpolate(
  g: Subgraph,
  x: Value,
  axis: number,
  coordinates: readonly number[],
  filter: Filter,
  excludeOutside: boolean,
): Value {
  if (filter.radius <= 2 && filter.weight(1) === 0 && coordinates.every((at, i) => at === i)) {
    return pick(g, x, axis, coordinates);
  }
  const reach = Math.ceil(filter.radius);
  checkTableLength(2 * reach * coordinates.length);
  const taps = range(2 * reach);
  const positions = coordinates.map((at) => taps.map((tap) => Math.floor(at) - reach + 1 + tap));
  const weights = positions.map((row, i) => {
    const isExcluded = (at: number): boolean => excludeOutside && (at < 0 || at >= x.shape[axis]);
    const raw = row.map((at) => (isExcluded(at) ? 0 : filter.weight(Math.abs(at - coordinates[i]))));
    const total = raw.reduce((a, b) => a + b);
    return raw.map((weight) => weight / (total || 1));
  });
  const weighted = (sources: number[], shares: number[]): Value =>
    g.mul(pick(g, x, axis, sources), padRank(g, g.constant(shares, undefined, x.dtype), x.shape.length - axis));

  if (taps.length > MAX_UNROLLED_TAPS) {
    const terms = weighted(positions.flat(), weights.flat());
    return g.reduceSum(g.reshape(terms, x.shape.toSpliced(axis, 1, coordinates.length, taps.length)), axis + 1);
  }
  const column = (rows: number[][], tap: number): number[] => rows.map((row) => row[tap]);
  return taps.map((tap) => weighted(column(positions, tap), column(weights, tap))).reduce((a, b) => g.add(a, b));
}
