// What the attention and rotary operators share. Heads are laid out as [batch, heads, sequence, size].
import type { Shape } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { widen } from './floats.js';
import { iota } from './tables.js';

/** Cuts [batch, sequence, hidden] into heads. A value of rank 4 is heads already. */
export function splitHeads(g: Subgraph, x: Value, heads: number | undefined): Value {
  if (x.shape.length === 4) return x;
  if (x.shape.length !== 3) invalid(`the input must have 3 or 4 axes, and it is ${showList(x.shape)}.`);
  if (!heads) invalid(`an input of ${showList(x.shape)} needs the attribute that gives its number of heads.`);
  const [batch, length, hidden] = x.shape;
  if (heads < 0 || hidden % heads !== 0) invalid(`${showList(x.shape)} does not divide into ${heads} heads.`);
  return g.transpose(g.reshape(x, [batch, length, heads, hidden / heads]), [0, 2, 1, 3]);
}

export function joinHeads(g: Subgraph, x: Value): Value {
  const [batch, heads, length, size] = x.shape;
  return g.reshape(g.transpose(x, [0, 2, 1, 3]), [batch, length, heads * size]);
}

/** Appends keys or values to those of earlier steps. */
export const extend = (g: Subgraph, past: Value | undefined, x: Value): Value =>
  past ? g.concatenate([past, x], 2) : x;

/** Which keys each query may see, if the first query stands at `offset` among the keys. */
export function causalMask(g: Subgraph, [, , queries, keys]: Shape, offset: Value | number): Value {
  return g.lessEqual(iota(g, keys), g.add(g.reshape(iota(g, queries), [queries, 1]), offset));
}

/** Applies a mask to scores: false rules a key out, and a number is added. */
export function applyMask(g: Subgraph, scores: Value, mask: Value): Value {
  const masked =
    mask.dtype === 'bool' ? g.select(mask, scores, -Infinity) : g.add(scores, g.convert(mask, scores.dtype));
  if (String(masked.shape) === String(scores.shape)) return masked;
  return invalid(`a mask or bias of ${showList(mask.shape)} does not broadcast to ${showList(scores.shape)}.`);
}

/** A product for each head of `a`. Neighbouring heads that share one of `b` become more rows, so `b` is not copied. */
function dotByHead(g: Subgraph, a: Value, b: Value, transposeB: boolean): Value {
  const [batch, heads, rows, depth] = a.shape;
  const groups = b.shape[1];
  if (b.shape[0] !== batch || heads % groups !== 0) {
    invalid(`keys or values of ${showList(b.shape)} do not suit a batch of ${batch} with ${heads} query heads.`);
  }
  const product = g.dot(g.reshape(a, [batch, groups, (heads / groups) * rows, depth]), b, { transposeB });
  return g.reshape(product, [batch, heads, rows, product.shape[3]]);
}

/** The scaled product of each query with each key: [batch, heads, queries, keys]. */
export function scoresOf(g: Subgraph, query: Value, key: Value, scale = 1 / Math.sqrt(query.shape[3])): Value {
  return g.mul(dotByHead(g, widen(g, query), widen(g, key), true), scale);
}

/** The sums of values by the weights that a softmax gave. */
export const mixValues = (g: Subgraph, weights: Value, value: Value): Value =>
  dotByHead(g, weights, g.convert(value, weights.dtype), false);

/**
 * Turns pairs of each head's leading elements by an angle for each position.
 * @param cos Like `sin`, it is [batch or 1, sequence, pairs].
 * @param interleaved Pairs neighbours, instead of the first half with the second.
 */
export function rotate(g: Subgraph, x: Value, cos: Value, sin: Value, width: number, interleaved: boolean): Value {
  const [batch, heads, length, size] = x.shape;
  const pairs = width / 2;
  if (width < 0 || width > size || width % 2 !== 0) invalid(`cannot rotate ${width} elements of heads of ${size}.`);
  const [c, s] = [cos, sin].map((table) => {
    const [tables, rows, columns] = table.shape;
    if (table.shape.length !== 3 || (tables !== 1 && tables !== batch) || rows !== length || columns < pairs) {
      invalid(`the cosines and sines must come to ${showList([batch, length, pairs])}, not ${showList(table.shape)}.`);
    }
    return widen(g, g.reshape(g.slice(table, [0, 0, 0], [tables, length, pairs]), [tables, 1, length, pairs]));
  });
  const part = (start: number, count: number, step = 1): Value =>
    g.slice(x, [0, 0, 0, start], [batch, heads, length, count], [1, 1, 1, step]);
  const halves = interleaved ? [part(0, pairs, 2), part(1, pairs, 2)] : [part(0, pairs), part(pairs, pairs)];
  const [re, im] = halves.map((half) => widen(g, half));
  const turned = [g.sub(g.mul(re, c), g.mul(im, s)), g.add(g.mul(re, s), g.mul(im, c))].map((half) =>
    g.reshape(g.convert(half, x.dtype), [batch, heads, length, pairs, 1]),
  );
  const rotated = g.reshape(g.concatenate(turned, interleaved ? 4 : 3), [batch, heads, length, width]);
  return width === size ? rotated : g.concatenate([rotated, part(width, size - width)], 3);
}
