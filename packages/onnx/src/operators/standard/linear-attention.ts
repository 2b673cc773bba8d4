import type { Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { choice, float, int, optional } from '../attributes.js';
import { form } from '../operator.js';
import { widen } from '../support/floats.js';
import { joinHeads, splitHeads } from '../support/heads.js';

/** A recurrence over a [key size, value size] state for each head. It is unrolled, so every token's step is compiled. */
export const LinearAttention = form({
  since: 27,
  inputs: [3, 6],
  outputs: 2,
  attributes: {
    q_num_heads: int,
    kv_num_heads: int,
    scale: optional(float, 0),
    update_rule: choice('gated_delta', 'linear', 'gated', 'delta'),
    // A hint for tuning, which cannot change the result.
    chunk_size: optional(int),
  },
  lower(g, [q, k, v, past, decay, beta], { q_num_heads: readers, kv_num_heads: heads, scale, update_rule: rule }) {
    if (rule.includes('gated') !== Boolean(decay)) invalid(`the rule ${rule} ${decay ? 'takes no' : 'needs'} decay.`);
    if (rule.includes('delta') !== Boolean(beta)) invalid(`the rule ${rule} ${beta ? 'takes no' : 'needs'} beta.`);
    if (readers % heads !== 0) invalid(`${readers} query heads cannot share ${heads} heads of keys and values.`);
    const [batch, length] = q.shape;
    const byHead = (x: Value, count: number): Value =>
      x.shape.length === 3 && x.shape[0] === batch && x.shape[1] === length
        ? splitHeads(g, widen(g, x), count)
        : invalid(`each input must be ${showList([batch, length, 'hidden'])}, and one is ${showList(x.shape)}.`);
    const [query, key, value] = [byHead(q, readers), byHead(k, heads), byHead(v, heads)];
    const gate = decay && g.exp(byHead(decay, heads));
    const rate = beta && byHead(beta, beta.shape[2] === 1 ? 1 : heads);

    const shape = [batch, heads, key.shape[3], value.shape[3]];
    if (past && String(past.shape) !== String(shape)) {
      invalid(`past_state must be ${showList(shape)}, not ${showList(past.shape)}.`);
    }
    let state = past ? g.convert(past, query.dtype) : g.broadcast(g.scalar(0, query.dtype), shape);
    const reads: Value[] = [];
    for (let token = 0; token < length; token++) {
      const row = (x: Value): Value => g.slice(x, [0, 0, token, 0], x.shape.with(2, 1));
      const column = (x: Value): Value => g.transpose(row(x), [0, 1, 3, 2]);
      if (gate) state = g.mul(state, column(gate));
      const written = rate ? g.mul(row(rate), g.sub(row(value), g.dot(row(key), state))) : row(value);
      state = g.add(state, g.mul(column(key), written));
      const read = g.dot(g.reshape(row(query), [batch, heads, readers / heads, query.shape[3]]), state);
      reads.push(g.reshape(read, [batch, readers, 1, shape[3]]));
    }
    const all = length > 0 ? g.concatenate(reads, 2) : g.reshape(value, [batch, readers, 0, shape[3]]);
    const y = g.mul(joinHeads(g, all), scale || 1 / Math.sqrt(shape[2]));
    return [g.convert(y, q.dtype), g.convert(state, (past ?? q).dtype)];
  },
});
