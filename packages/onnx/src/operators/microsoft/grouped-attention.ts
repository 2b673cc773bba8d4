// GroupQueryAttention, which onnxruntime's exporters write for decoders. It keeps the cache of keys and values itself.
import { type Dim, dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, outOfRange, showList, unimplemented } from '../../errors.js';
import { choice, flag, float, int, optional } from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import { attend, type Attending, attendInStages, type Heads } from '../support/attend.js';
import { extend, joinHeads, queryPositions, rotate, splitHeads } from '../support/heads.js';
import { writeRows } from '../support/flat-indices.js';
import { sizeIn, sizesOf } from '../support/shape-inputs.js';
import { sliceAxis } from '../support/shapes.js';
import { iota } from '../support/tables.js';

const attributes = {
  num_heads: int,
  kv_num_heads: int,
  scale: optional(float, 0),
  softcap: optional(float, 0),
  causal: flag(true),
  local_window_size: optional(int, -1),
  do_rotary: flag(false),
  rotary_interleaved: flag(false),
  smooth_softmax: optional(int, -1),
  qk_output: optional(int, 0),
  sliding_window_cache: flag(false),
  k_quant_type: choice('NONE'),
  v_quant_type: choice('NONE'),
  kv_cache_bit_width: optional(int),
};

type Options = Parsed<typeof attributes>;

function splitInputs(g: Subgraph, q: Value, k: Value | undefined, v: Value | undefined, options: Options): Heads {
  const { num_heads: heads, kv_num_heads: shared } = options;
  if (q.dims.length !== 3) invalid(`the query must be [batch, sequence, hidden], not ${showList(q.dims)}.`);
  if (k && v) return [splitHeads(g, q, heads), splitHeads(g, k, shared), splitHeads(g, v, shared)];
  if (k || v) invalid('the key and the value must be given together, or both packed into the query.');
  const [query, key, value] = g.split(splitHeads(g, q, heads + 2 * shared), [heads, shared, shared], 1);
  return [query, key, value];
}

/** Where the sequences of a batch stand. The values are i32 [batch or 1, 1, 1, 1]. */
interface Lengths {
  /** The keys of the longest sequence, the new ones included. */
  readonly total: Dim;
  /** How many keys each sequence had, and has now. */
  readonly starts: Value;
  readonly ends: Value;
  /** Whether every sequence's new keys follow the whole of the past, which is the case that needs no copy. */
  readonly appends: boolean;
}

function readLengths(
  g: Subgraph,
  lasts: Value,
  totalLength: Value,
  [batch, , count]: Value['dims'],
  past: Dim,
): Lengths {
  const total = sizeIn(g, totalLength, 'total_sequence_length');
  const ends = sizesOf(g, lasts).map((last) => dim.add(last, 1));
  if (!dim.equal(batch, ends.length)) invalid(`seqlens_k must have ${dim.show(batch)} entries, not ${ends.length}.`);
  // A first prompt starts every sequence, and is padded at its end. Later steps continue where each sequence stopped.
  const isPrompt = dim.equal(count, total);
  const starts = ends.map((end) => (isPrompt ? 0 : dim.sub(end, count)));
  const appends = starts.every((start) => dim.equal(start, past)) && dim.equal(dim.add(past, count), total);
  const fits = (end: Dim, i: number): boolean =>
    dim.isAtLeast(end, 1) &&
    dim.isAtLeast(dim.max(total, past), end) &&
    dim.isAtLeast(starts[i], 0) &&
    dim.isAtLeast(past, starts[i]);
  if (!dim.isAtLeast(total, count) || !ends.every(fits)) {
    const [sequences, keys, earlier] = [showList(ends), dim.show(total), dim.show(past)];
    outOfRange(`seqlens_k gives sequences of ${sequences}, which do not suit ${keys} keys and a past of ${earlier}.`);
  }
  const byBatch = (sizes: readonly Dim[]): Value => g.sizes(sizes, [sizes.length, 1, 1, 1]);
  return { total, starts: byBatch(starts), ends: byBatch(ends), appends };
}

/** The present cache: each sequence's past, then its new rows, then zeros. It is at least as long as the past was. */
function extendCache(g: Subgraph, past: Value | undefined, fresh: Value, { total, starts, appends }: Lengths): Value {
  if (appends) return extend(g, past, fresh);
  const earlier = past ?? sliceAxis(g, fresh, 2, 0, 0);
  const length = dim.max(total, earlier.dims[2]);
  const padded = g.pad(earlier, [
    [0, 0],
    [0, 0],
    [0, dim.sub(length, earlier.dims[2])],
    [0, 0],
  ]);
  const kept = g.select(g.less(g.reshape(iota(g, length), [length, 1]), starts), padded, 0);
  return writeRows(g, kept, 2, g.add(g.reshape(starts, [starts.dims[0], 1]), iota(g, fresh.dims[2])), fresh);
}

/** A softmax with one more score for each head, which takes its share of the weight and has no value. */
function softmaxWithSink(g: Subgraph, scores: Value, sinks: Value | undefined): Value {
  const sink = sinks ? g.reshape(g.convert(sinks, scores.dtype), [-1, 1, 1]) : g.scalar(0, scores.dtype);
  const largest = g.max(g.reduceMax(scores, -1, { keepDims: true }), sink);
  const powers = g.exp(g.sub(scores, largest));
  return g.div(powers, g.add(g.reduceSum(powers, -1, { keepDims: true }), g.exp(g.sub(sink, largest))));
}

export const GroupQueryAttention = form({
  since: 1,
  inputs: [1, 12],
  outputs: 4,
  shapeInputs: [5, 6],
  attributes,
  lower(g, [q, k, v, pastKey, pastValue, lasts, totalLength, cosines, sines, ids, bias, sinks], options, outputs) {
    if (options.sliding_window_cache)
      unimplemented('sliding_window_cache is not supported. Export with a whole cache.');
    if (!lasts || !totalLength) invalid('it needs seqlens_k and total_sequence_length.');
    if (!pastKey !== !pastValue) invalid('past_key and past_value must be given together.');
    if (pastKey && pastKey.dims.length !== 4)
      invalid(`past_key must have 4 axes, and it is ${showList(pastKey.dims)}.`);
    const [unturnedQuery, unturnedKey, value] = splitInputs(g, q, k, v, options);
    let [query, key] = [unturnedQuery, unturnedKey];
    const lengths = readLengths(g, lasts, totalLength, query.dims, pastKey?.dims[2] ?? 0);
    const positions = queryPositions(g, query.dims[2], lengths.starts);

    if (options.do_rotary) {
      if (cosines?.dims.length !== 2 || !sines) invalid('do_rotary needs the matrices cos_cache and sin_cache.');
      const rows = ids ?? g.reshape(positions, [positions.dims[0], query.dims[2]]);
      const [cos, sin] = [g.gather(cosines, rows), g.gather(sines, rows)];
      [query, key] = [query, key].map((x) => rotate(g, x, cos, sin, 2 * cosines.shape[1], options.rotary_interleaved));
    }
    const present = [extendCache(g, pastKey, key, lengths), extendCache(g, pastValue, value, lengths)];
    const [keys, values] = present.map((x) => sliceAxis(g, x, 2, 0, lengths.total));

    const next = g.add(positions, 1);
    const attending: Attending = {
      scale: options.scale || undefined,
      softCap: options.softcap,
      masks: bias ? [sliceAxis(g, bias, bias.dims.length - 1, 0, lengths.total)] : [],
      from: options.local_window_size < 0 ? undefined : g.sub(next, options.local_window_size),
      to: options.causal ? g.min(next, lengths.ends) : lengths.ends,
      zeroMasked: true,
    };
    const heads = [query, keys, values] as const;
    const weigh =
      sinks || options.smooth_softmax === 1 ? (scores: Value) => softmaxWithSink(g, scores, sinks) : undefined;
    const [y, stages] =
      weigh || outputs > 3 ? attendInStages(g, heads, attending, weigh) : [attend(g, heads, attending)];
    if (outputs > 3 && options.qk_output !== 1 && options.qk_output !== 2)
      invalid('output_qk needs a qk_output of 1 or 2.');
    const scores = stages && outputs > 3 ? [g.convert(stages[options.qk_output === 1 ? 0 : 3], q.dtype)] : [];
    return [g.convert(joinHeads(g, y), q.dtype), ...present, ...scores];
  },
});
