// Turns indices into several axes, as GatherND and ScatterND take them, into indices into one. Those axes are flattened
// into the first axis of the tensor, and a *row* here is one position along that.
import { type Dim, dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { padRank, sliceAxis } from './shapes.js';
import { iota } from './tables.js';

/** `x` with its first `count` axes joined into one. */
export const asRows = (g: Subgraph, x: Value, count: number): Value =>
  g.reshape(x, [dim.product(x.dims.slice(0, count)), ...x.dims.slice(count)]);

/**
 * Checks indices into an axis, and returns them as i32. It gathers from 0, 1, 2 and so on, which wraps a negative index
 * and fails the run for one that is out of range.
 */
export const checkedIndices = (g: Subgraph, indices: Value, length: Dim): Value => g.gather(iota(g, length), indices);

/**
 * The row that each list along the last axis of `indices` names. `x` and `indices` share their first `batched` axes.
 */
export function rowsOf(g: Subgraph, x: Value, indices: Value, batched = 0): Value {
  const [outer, batch] = [indices.dims.slice(0, -1), x.dims.slice(0, batched)];
  const first = g.broadcast(padRank(g, g.reshape(iota(g, dim.product(batch)), batch), outer.length), outer);
  return x.dims.slice(batched, batched + indices.shape[outer.length]).reduce((rows, length, i) => {
    const at = checkedIndices(g, g.reshape(sliceAxis(g, indices, outer.length, i, 1), outer), length);
    return g.add(g.mul(rows, g.sizes([length], [])), at);
  }, first);
}

/**
 * `cache`, with `update` written at some positions along an axis that is not the first.
 * @param positions The i32 [batch or 1, positions], which must lie on that axis.
 */
export function writeRows(g: Subgraph, cache: Value, axis: number, positions: Value, update: Value): Value {
  const [outer, length] = [cache.dims.slice(0, axis), cache.dims[axis]];
  const lines = g.reshape(g.mul(iota(g, dim.product(outer)), g.sizes([length], [])), [...outer, 1]);
  const along = g.reshape(positions, [positions.dims[0], ...outer.slice(1).fill(1), positions.dims[1]]);
  return g.reshape(g.scatter(asRows(g, cache, axis + 1), g.add(lines, along), update), cache.dims);
}
