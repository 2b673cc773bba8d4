// What the attention and rotary operators share. Heads are laid out as [batch, heads, sequence, size].
import { type Dim, dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { widen } from './floats.js';
import { iota } from './tables.js';

/** Cuts [batch, sequence, hidden] into heads. A value of rank 4 is heads already. */
export function splitHeads(g: Subgraph, x: Value, heads: number | undefined): Value {
  if (x.dims.length === 4) return x;
  if (x.dims.length !== 3) invalid(`the input must have 3 or 4 axes, and it is ${showList(x.dims)}.`);
  if (!heads) invalid(`an input of ${showList(x.dims)} needs the attribute that gives its number of heads.`);
  const [[batch, length], hidden] = [x.dims, x.shape[2]];
  if (heads < 0 || hidden % heads !== 0) invalid(`${showList(x.dims)} does not divide into ${heads} heads.`);
  return g.transpose(g.reshape(x, [batch, length, heads, hidden / heads]), [0, 2, 1, 3]);
}

export function joinHeads(g: Subgraph, x: Value): Value {
  const [batch, heads, length, size] = x.dims;
  return g.reshape(g.transpose(x, [0, 2, 1, 3]), [batch, length, dim.mul(heads, size)]);
}

/** Appends keys or values to those of earlier steps. */
export const extend = (g: Subgraph, past: Value | undefined, x: Value): Value =>
  past ? g.concatenate([past, x], 2) : x;

/** Where each query stands among the keys, as i32 [..., queries, 1], if the first stands at `offset`. */
export const queryPositions = (g: Subgraph, queries: Dim, offset: Value): Value =>
  g.add(g.reshape(iota(g, queries), [queries, 1]), offset);

/**
 * Turns pairs of each head's leading elements by an angle for each position.
 * @param cos Like `sin`, it is [batch or 1, sequence, pairs].
 * @param interleaved Pairs neighbours, instead of the first half with the second.
 */
export function rotate(g: Subgraph, x: Value, cos: Value, sin: Value, width: number, interleaved: boolean): Value {
  const [[batch, heads, length], size] = [x.dims, x.shape[3]];
  const pairs = width / 2;
  if (width < 0 || width > size || width % 2 !== 0) invalid(`cannot rotate ${width} elements of heads of ${size}.`);
  const [c, s] = [cos, sin].map((table) => {
    const [tables, rows] = table.dims;
    const fits = table.dims.length === 3 && (tables === 1 || dim.equal(tables, batch)) && dim.equal(rows, length);
    if (!fits || table.shape[2] < pairs) {
      invalid(`the cosines and sines must come to ${showList([batch, length, pairs])}, not ${showList(table.dims)}.`);
    }
    return widen(g, g.reshape(g.slice(table, [0, 0, 0], [tables, length, pairs]), [tables, 1, length, pairs]));
  });
  const part = (start: number, count: number, step = 1): Value =>
    g.slice(x, [0, 0, 0, start], [batch, heads, length, count], [1, 1, 1, step]);
  const halves = interleaved ? [part(0, pairs, 2), part(1, pairs, 2)] : [part(0, pairs), part(pairs, pairs)];
  const [re, im] = halves.map((half) => widen(g, half));
  const turned = [g.sub(g.mul(re, c), g.mul(im, s)), g.add(g.mul(re, s), g.mul(im, c))].map((half) =>
    g.convert(half, x.dtype),
  );
  const parts = interleaved ? [g.reshape(g.stack(turned, 4), [batch, heads, length, width])] : turned;
  return g.concatenate([...parts, part(width, size - width)], 3);
}
