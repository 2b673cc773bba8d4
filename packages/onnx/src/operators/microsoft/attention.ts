// The attention operators of the com.microsoft domain, which onnxruntime's optimiser writes into transformers.
import { dim, type Dim, type Dims, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, showList, unimplemented } from '../../errors.js';
import { flag, float, int, ints, optional } from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import { attend } from '../support/attend.js';
import { widen } from '../support/floats.js';
import { extend, joinHeads, queryPositions, rotate, splitHeads } from '../support/heads.js';
import { multiplyToFloat } from '../support/quantized.js';
import { sizeIn } from '../support/shape-inputs.js';
import { itemOf, sliceAxis } from '../support/shapes.js';
import { iota } from '../support/tables.js';

const LOWEST_FLOAT = -3.4028234663852886e38;

const attributes = {
  num_heads: int,
  scale: optional(float, 0),
  mask_filter_value: optional(float, -10000),
  unidirectional: flag(false),
};

/** Which keys count. The mask gives each sequence's end, its end and start, a flag for each key, or one for each pair. */
function keptKeys(g: Subgraph, mask: Value, [batch, , queries, keys]: Dims): Value {
  const is = (...shape: Dim[]): boolean => dim.equalLists(mask.dims, shape);
  const bound = (which: number): Value =>
    g.reshape(g.slice(g.convert(mask, 'i32'), [dim.mul(which, batch)], [batch]), [batch, 1, 1, 1]);
  if (is(batch)) return g.less(iota(g, keys), bound(0));
  if (is(dim.mul(2, batch))) return g.and(g.less(iota(g, keys), bound(0)), g.lessEqual(bound(1), iota(g, keys)));
  if (is(batch, keys)) return g.reshape(g.greater(mask, 0), [batch, 1, 1, keys]);
  // One flag for all the keys of a sequence is a placeholder, which onnxruntime ignores.
  if (is(batch, 1) || is(1, 1)) return g.scalar(true, 'bool');
  if (is(batch, queries, keys)) return g.reshape(g.greater(mask, 0), [batch, 1, queries, keys]);
  const known = [[batch], [dim.mul(2, batch)], [batch, keys], [batch, queries, keys]].map(showList).join(', ');
  return unimplemented(`a mask of ${showList(mask.shape)} is not supported. Use one of ${known}.`);
}

interface Context {
  readonly mask: Value | undefined;
  readonly bias: Value | undefined;
  /** How many of the keys are from earlier steps. */
  readonly past: Dim;
}

function attendWithPenalties(
  g: Subgraph,
  [query, key, value]: readonly Value[],
  { mask, bias, past }: Context,
  options: Parsed<typeof attributes>,
): Value {
  const [queries, keys] = [query.dims[2], key.dims[2]];
  let penalty = mask && g.select(keptKeys(g, mask, query.dims.with(3, keys)), 0, options.mask_filter_value);
  let to: Value | undefined;
  if (options.unidirectional && queries !== 1) {
    to = g.add(queryPositions(g, queries, g.sizes([past], [])), 1);
    // Later keys get a finite penalty in place of the mask's, so a query whose own keys are all masked still has a sum.
    if (penalty || bias) [penalty, to] = [g.select(g.less(iota(g, keys), to), penalty ?? 0, LOWEST_FLOAT), undefined];
  }
  const masks = [bias, penalty].filter((x) => x !== undefined);
  return joinHeads(g, attend(g, [query, key, value], { scale: options.scale || undefined, masks, to }));
}

/**
 * The keys or values to attend to, and the present ones to return.
 * @param length How much of `past` is in use, if it is a buffer of fixed size that the present shares.
 */
function appendTo(g: Subgraph, past: Value | undefined, fresh: Value, length: Dim | undefined): [Value, Value] {
  if (length === undefined) {
    const all = extend(g, past, fresh);
    return [all, all];
  }
  const end = dim.add(length, fresh.dims[2]);
  if (!past || !dim.isAtLeast(length, 0) || !dim.isAtLeast(past.dims[2], end)) {
    invalid(
      `${dim.show(fresh.dims[2])} positions from ${dim.show(length)} do not fit in a past of ${showList(past?.dims ?? [])}.`,
    );
  }
  const present = g.concatenate(
    [sliceAxis(g, past, 2, 0, length), fresh, sliceAxis(g, past, 2, end, dim.sub(past.dims[2], end))],
    2,
  );
  return [sliceAxis(g, present, 2, 0, end), present];
}

const selfAttributes = {
  ...attributes,
  qkv_hidden_sizes: optional(ints),
  past_present_share_buffer: flag(false),
  do_rotary: flag(false),
  rotary_embedding_dim: optional(int),
};

/** Attention of a sequence to itself, from `product`, its queries, keys and values side by side. */
function attendToSelf(
  g: Subgraph,
  product: Value,
  [offsets, mask, past, bias, pastLength]: readonly Value[],
  options: Parsed<typeof selfAttributes>,
  outputs: number,
): Value[] {
  if (options.past_present_share_buffer && !pastLength)
    invalid('past_present_share_buffer needs past_sequence_length.');
  const length = options.past_present_share_buffer ? sizeIn(g, pastLength, 'past_sequence_length') : undefined;
  if (options.do_rotary) unimplemented('do_rotary is not supported. Use RotaryEmbedding with MultiHeadAttention.');
  if (product.dims.length !== 3)
    invalid(`the input must be [batch, sequence, hidden], not of rank ${product.dims.length}.`);
  const sizes = options.qkv_hidden_sizes;
  if (sizes && sizes.length !== 3) invalid(`qkv_hidden_sizes must have 3 entries, and it is ${showList(sizes)}.`);

  const parts = g.split(offsets ? g.add(product, widen(g, offsets)) : product, sizes ?? 3, 2);
  const [query, ...fresh] = parts.map((part) => splitHeads(g, part, options.num_heads));
  if (past && (past.dims.length !== 5 || past.dims[0] !== 2)) {
    invalid(`past must be [2, batch, heads, sequence, size], not ${showList(past.dims)}.`);
  }
  const cache = fresh.map((part, i) => appendTo(g, past && itemOf(g, widen(g, past), 0, i), part, length));
  const context = { mask, bias, past: length ?? past?.dims[3] ?? 0 };
  const y = attendWithPenalties(g, [query, ...cache.map(([used]) => used)], context, options);
  const present = outputs > 1 ? [g.stack(cache.map(([, whole]) => whole))] : [];
  return [y, ...present];
}

export const Attention = form({
  since: 1,
  inputs: [2, 7],
  outputs: 2,
  shapeInputs: [6],
  attributes: selfAttributes,
  lower: (g, [x, weights, ...others], options, outputs) =>
    attendToSelf(g, g.dot(widen(g, x), widen(g, weights)), others, options, outputs).map((y) => g.convert(y, x.dtype)),
});

export const QAttention = form({
  since: 1,
  inputs: [5, 9],
  outputs: 2,
  attributes: selfAttributes,
  lower(g, [x, weights, offsets, scale, weightScale, mask, zero, weightZero, past], options, outputs) {
    const product = multiplyToFloat(g, [x, scale, zero], [weights, weightScale, weightZero]);
    return attendToSelf(g, product, [offsets, mask, past], options, outputs).map((y) => g.convert(y, scale.dtype));
  },
});

export const MultiHeadAttention = form({
  since: 1,
  inputs: [1, 10],
  outputs: 3,
  shapeInputs: [8],
  attributes,
  lower(g, [q, k, v, offsets, mask, bias, pastKey, pastValue, pastLength, indirection], options) {
    if (indirection) unimplemented('cache_indirection is not supported. Reorder the beams in the cache instead.');
    const length = pastLength && sizeIn(g, pastLength, 'past_sequence_length');
    if (!k || !v) unimplemented('packed queries, keys and values are not supported. Give them as three inputs.');
    if (!pastKey !== !pastValue) invalid('past_key and past_value must be given together.');
    const widths = [q, k, v].map(({ shape }) => (shape.length === 4 ? shape[1] * shape[3] : shape[2]));
    const shifts = offsets ? g.split(offsets, widths) : [];
    // Keys and values that come as heads were projected by an earlier step, bias included.
    const [query, ...fresh] = [q, k, v].map((x, i) =>
      splitHeads(g, offsets && x.shape.length === 3 ? g.add(x, shifts[i]) : x, options.num_heads),
    );
    const cache = [pastKey, pastValue].map((past, i) => appendTo(g, past, fresh[i], length));
    const context = { mask, bias, past: length ?? pastKey?.dims[2] ?? 0 };
    const y = attendWithPenalties(g, [query, ...cache.map(([used]) => used)], context, options);
    return [g.convert(y, q.dtype), ...cache.map(([, whole]) => whole)];
  },
});

export const RotaryEmbedding = form({
  since: 1,
  inputs: 4,
  attributes: {
    interleaved: flag(false),
    is_packed_batching: flag(false),
    num_heads: optional(int, 0),
    rotary_embedding_dim: optional(int, 0),
    scale: optional(float, 1),
  },
  lower(g, [x, ids, cosines, sines], options) {
    if (options.is_packed_batching) unimplemented('is_packed_batching is not supported.');
    if (options.scale !== 1) unimplemented(`a scale of ${options.scale} is not supported. Scale the caches instead.`);
    if (cosines.shape.length !== 2) invalid(`cos_cache must be a matrix, not ${showList(cosines.shape)}.`);
    const heads = splitHeads(g, x, options.num_heads || x.shape[2] / (2 * cosines.shape[1]));
    const [length, size] = [heads.dims[2], heads.shape[3]];
    // A lone id is the position of the first token of every sequence.
    const isOffset = ids.shape.length < 2 && dim.product(ids.dims) === 1;
    const rows = isOffset ? g.add(g.reshape(g.convert(ids, 'i32'), [1, 1]), iota(g, length)) : ids;
    const width = options.rotary_embedding_dim || size;
    const y = rotate(g, heads, g.gather(cosines, rows), g.gather(sines, rows), width, options.interleaved);
    return x.shape.length === 3 ? joinHeads(g, y) : y;
  },
});
