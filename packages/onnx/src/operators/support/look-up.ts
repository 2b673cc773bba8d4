// Finds values in a list of constant keys.
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { elementsOf } from './shape-inputs.js';
import { haveOneShape, range } from './shapes.js';

type Key = number | bigint;

/** Up to this many keys are each compared with every value, in one kernel. More are found by binary search. */
const FEW_KEYS = 256;

/**
 * Converts i64 values to i32 if all keys are small, since vector instructions compare those. A value that is too large
 * for that becomes 2^30, which equals no key.
 */
function narrowed(g: Subgraph, x: Value, keys: readonly Key[]): Value {
  const most = 2 ** 30;
  if (x.dtype !== 'i64' || keys.some((key) => Math.abs(Number(key)) >= most / 2)) return x;
  return g.select(g.less(g.abs(g.convert(x, 'f32')), most), g.convert(x, 'i32'), most);
}

/** For each element of `values`, the i32 position of the first key that equals it, or else the number of keys. NaN equals NaN. */
export function positionsAmong(g: Subgraph, values: Value, keys: readonly Key[]): Value {
  const x = narrowed(g, values, keys);
  const places = range(keys.length).filter((i) => !Number.isNaN(keys[i]));
  places.sort((a, b) => Number(keys[a] > keys[b]) - Number(keys[a] < keys[b]) || b - a);
  const [sorted, positions] = [
    g.constant(
      places.map((i) => keys[i]),
      undefined,
      x.dtype,
    ),
    g.constant(places, undefined, 'i32'),
  ];
  let found = g.broadcast(g.scalar(keys.length, 'i32'), x.dims);
  if (places.length > FEW_KEYS) {
    let place = g.broadcast(g.scalar(0, 'i32'), x.dims);
    for (let step = 2 ** Math.floor(Math.log2(places.length)); step >= 1; step /= 2) {
      const further = g.min(g.add(place, step), places.length - 1);
      place = g.select(g.lessEqual(g.gather(sorted, further), x), further, place);
    }
    found = g.select(g.equal(g.gather(sorted, place), x), g.gather(positions, place), found);
  } else if (places.length > 0) {
    found = g.reduceMin(g.select(g.equal(g.reshape(x, [...x.dims, 1]), sorted), positions, keys.length), -1);
  }
  return places.length < keys.length ? g.select(g.equal(x, x), found, keys.findIndex(Number.isNaN)) : found;
}

/** The entry of `table` for each element's key, or `fallback` if it has none. */
export function lookUp(g: Subgraph, x: Value, keys: Value, table: Value, fallback: Value): Value {
  if (keys.dtype !== x.dtype || keys.dims.length !== 1 || !haveOneShape(keys, table)) {
    invalid(
      `keys of ${keys.dtype} ${showList(keys.dims)} do not suit an input of ${x.dtype} and values of ${showList(table.dims)}.`,
    );
  }
  return g.gather(g.concatenate([table, g.reshape(fallback, [1])]), positionsAmong(g, x, elementsOf(g, keys)));
}
