// Work that a session is given one run after another. Nothing here loads an engine.
import path from 'node:path';
import type * as Onnx from '@heddle/onnx';
import type { TensorData } from '@heddle/types';
import { seeded } from '../../harness/random.js';
import { median } from '../../harness/statistics.js';

export interface Context {
  readonly Tensor: typeof Onnx.Tensor;
  readonly isPeer: boolean;
  /** The folder of test data. */
  readonly data: string;
  create(model: string): Promise<Onnx.InferenceSession>;
}

export interface Measured {
  readonly ms: number;
  /** Some of each result, to compare the engines by. */
  readonly samples: number[];
}

export interface Case {
  readonly measure: (context: Context) => Promise<Measured>;
  /** The share of the largest value by which the engines may differ, if not the usual one. */
  readonly tolerance?: number;
  /**
   * A model whose matrix weights are each read once in the time measured, from which the share of bandwidth is worked
   * out.
   */
  readonly streams?: string;
}

export type Feeds = Record<string, Onnx.Tensor>;

export const SAMPLE_LENGTH = 64;
export const sampleOf = ({ data }: Onnx.Tensor): number[] =>
  Array.from((data as Float32Array).subarray(-SAMPLE_LENGTH));

export async function timed<T>(times: number[], work: () => Promise<T>): Promise<T> {
  const start = performance.now();
  const result = await work();
  times.push(performance.now() - start);
  return result;
}

/**
 * Drives a decoder, and feeds its key-value cache back as transformers.js does. The returned function runs it on more
 * tokens.
 */
function startDecoding(session: Onnx.InferenceSession, { Tensor }: Context): (count: number) => Promise<number[]> {
  const next = seeded(1);
  const integers = (length: number, at: (i: number) => number) =>
    new Tensor(
      'int64',
      BigInt64Array.from({ length }, (_, i) => BigInt(at(i))),
      [1, length],
    );
  const cache: Feeds = {};
  for (const { name, shape } of session.inputMetadata as Onnx.InferenceSession.TensorValueMetadata[]) {
    if (name.startsWith('past')) cache[name] = new Tensor('float32', [], [1, Number(shape[1]), 0, Number(shape[3])]);
  }
  let past = 0;
  return async (count) => {
    const feeds: Feeds = {
      ...cache,
      input_ids: integers(count, () => 3 + Math.floor(500 * next())),
      attention_mask: new Tensor('int64', new BigInt64Array(past + count).fill(1n), [1, past + count]),
    };
    if (session.inputNames.includes('position_ids')) feeds.position_ids = integers(count, (i) => past + i);
    const results = await session.run(feeds);
    for (const name of Object.keys(cache)) cache[name] = results[name.replace('past_key_values', 'present')];
    past += count;
    return sampleOf(results.logits);
  };
}

const PROMPT_PIECE = 250;

/** The median time of the tokens from `from` up to `to`, over some generations. Those before are a prompt. */
export const tokens =
  (file: string, from: number, to: number, generations = 1) =>
  async (context: Context): Promise<Measured> => {
    const session = await context.create(path.join(context.data, 'hub', file));
    const [times, samples]: number[][] = [[], []];
    for (let generation = 0; generation < generations; generation++) {
      const decode = startDecoding(session, context);
      for (let past = 0; past < from; past += PROMPT_PIECE) await decode(Math.min(PROMPT_PIECE, from - past));
      for (let past = from; past < to; past++) samples.push(...(await timed(times, () => decode(1))));
    }
    return { ms: median(times), samples };
  };

const PROMPTS = 9;

/** The median time of a prompt that has no past. */
export const prompts =
  (file: string, length: number) =>
  async (context: Context): Promise<Measured> => {
    const session = await context.create(path.join(context.data, 'hub', file));
    const [times, samples]: number[][] = [[], []];
    for (let run = 0; run < PROMPTS; run++)
      samples.push(...(await timed(times, () => startDecoding(session, context)(length))));
    return { ms: median(times), samples };
  };

const WARM_MS = 2000;

/** The median time of the later half of two seconds of runs on the same inputs. */
export const warm =
  (file: string, inputs: () => TensorData[]) =>
  async ({ Tensor, data, create }: Context): Promise<Measured> => {
    const session = await create(path.join(data, file));
    const tensors = inputs().map(
      ({ dtype, data, shape }) =>
        new Tensor(dtype === 'i64' ? 'int64' : 'float32', data as Float32Array & BigInt64Array, shape),
    );
    const feeds = Object.fromEntries(session.inputNames.map((name, i) => [name, tensors[i]]));
    const times: number[] = [];
    const samples = Object.values(await session.run(feeds)).flatMap((y) => Array.from(y.data as Float32Array));
    for (const end = performance.now() + WARM_MS; performance.now() < end;)
      await timed(times, () => session.run(feeds));
    return { ms: median(times.slice(times.length >> 1)), samples };
  };
