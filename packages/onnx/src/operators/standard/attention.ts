import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid } from '../../errors.js';
import { elementType, flag, float, int, optional } from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import { applyMask, causalMask, extend, joinHeads, mixValues, rotate, scoresOf, splitHeads } from '../support/heads.js';
import { iota } from '../support/tables.js';

/** A softmax that gives zeros, not NaN, for a query whose keys are all masked. Any other row sums to at least 1. */
function maskedSoftmax(g: Subgraph, scores: Value): Value {
  const largest = g.reduceMax(scores, -1, { keepDims: true });
  const weights = g.exp(g.sub(scores, g.select(g.equal(largest, -Infinity), 0, largest)));
  return g.mul(weights, g.div(1, g.max(g.reduceSum(weights, -1, { keepDims: true }), 1)));
}

/** A mask that is shorter than the keys rules the rest out. */
function padMask(g: Subgraph, mask: Value, keys: number): Value {
  const last = mask.shape.length - 1;
  const padding = mask.shape.map((size, axis) => [0, axis === last ? Math.max(keys - size, 0) : 0] as const);
  return g.pad(mask, padding, { value: mask.dtype === 'bool' ? false : -Infinity });
}

const attributes = {
  is_causal: flag(false),
  q_num_heads: optional(int),
  kv_num_heads: optional(int),
  qk_matmul_output_mode: optional(int, 0),
  scale: optional(float),
  softcap: optional(float, 0),
  softmax_precision: optional(elementType),
};

function attend(g: Subgraph, inputs: readonly Value[], options: Parsed<typeof attributes>): Value[] {
  const [q, k, v, mask, pastKey, pastValue, keyCounts] = inputs;
  if (!pastKey !== !pastValue) invalid('past_key and past_value must be given together.');
  const query = splitHeads(g, q, options.q_num_heads);
  const key = extend(g, pastKey, splitHeads(g, k, options.kv_num_heads));
  const value = extend(g, pastValue, splitHeads(g, v, options.kv_num_heads));

  const scores = scoresOf(g, query, key, options.scale);
  const [batch, , queries, keys] = scores.shape;
  const capped = options.softcap > 0 ? g.mul(g.tanh(g.div(scores, options.softcap)), options.softcap) : scores;
  const counts = keyCounts && g.reshape(g.convert(keyCounts, 'i32'), [batch, 1, 1, 1]);
  let masked = mask ? applyMask(g, capped, padMask(g, mask, keys)) : capped;
  if (counts) masked = applyMask(g, masked, g.less(iota(g, keys), counts));
  if (options.is_causal) {
    // The queries are the newest positions of a cache, whether this node keeps it or the caller does.
    const offset = pastKey ? pastKey.shape[2] : counts ? g.sub(counts, queries) : 0;
    masked = applyMask(g, masked, causalMask(g, scores.shape, offset));
  }
  const precise = options.softmax_precision === 'f64' ? g.convert(masked, 'f64') : masked;
  const weights = g.convert(mask || counts ? maskedSoftmax(g, precise) : g.softmax(precise), scores.dtype);

  const y = g.convert(mixValues(g, weights, value), q.dtype);
  const stage =
    [scores, capped, masked, weights][options.qk_matmul_output_mode] ??
    invalid(`qk_matmul_output_mode must be from 0 to 3, not ${options.qk_matmul_output_mode}.`);
  return [q.shape.length === 3 ? joinHeads(g, y) : y, key, value, g.convert(stage, q.dtype)];
}

export const Attention = [
  form({ since: 23, inputs: [3, 6], outputs: 4, attributes, lower: attend }),
  form({ since: 24, inputs: [3, 7], outputs: 4, attributes, lower: attend }),
];

export const RotaryEmbedding = form({
  since: 23,
  inputs: [3, 4],
  attributes: { interleaved: flag(false), num_heads: optional(int), rotary_embedding_dim: optional(int, 0) },
  lower(g, [x, cosines, sines, ids], { interleaved, num_heads, rotary_embedding_dim }) {
    const heads = splitHeads(g, x, num_heads);
    const [cos, sin] = [cosines, sines].map((table) => (ids ? g.gather(table, ids) : table));
    const y = rotate(g, heads, cos, sin, rotary_embedding_dim || heads.shape[3], interleaved);
    return x.shape.length === 3 ? joinHeads(g, y) : y;
  },
});
