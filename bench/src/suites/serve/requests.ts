// The models that are served, and seeded requests for them.
import { bytesOfArray, type TensorData } from '@heddle/types';
import { seeded } from '../../harness/random.js';
import { Q8_ENCODER } from '../jobs/cases.js';

/** How many different requests the clients go through. */
const REQUESTS = 64;
const FEWEST_TOKENS = 8;
const MOST_TOKENS = 152;
const JSON_LENGTH_HEADER = 'inference-header-content-length';

type Feeds = Record<string, TensorData>;

export interface ServeCase {
  readonly name: string;
  /** Within the test data. */
  readonly model: string;
  readonly isBinary: boolean;
  readonly tolerance?: number;
  feeds(next: () => number, names: readonly string[]): Feeds;
}

export interface Request {
  readonly headers: Readonly<Record<string, number>>;
  readonly body: Buffer;
}

function sentence(next: () => number): Feeds {
  const length = FEWEST_TOKENS + Math.floor(next() * (MOST_TOKENS - FEWEST_TOKENS + 1));
  const row = (value: () => number): TensorData => ({
    dtype: 'i64',
    shape: [1, length],
    data: BigInt64Array.from({ length }, () => BigInt(value())),
  });
  return {
    input_ids: row(() => 1000 + Math.floor(next() * 20_000)),
    attention_mask: row(() => 1),
    token_type_ids: row(() => 0),
  };
}

const picture = (next: () => number, [name]: readonly string[]): Feeds => ({
  [name]: { dtype: 'f32', shape: [1, 3, 224, 224], data: new Float32Array(3 * 224 * 224).map(next) },
});

const MINILM = 'hub/minilm-l6/onnx';

export const serveCases: readonly ServeCase[] = [
  { name: 'minilm-l6 fp32, binary', model: `${MINILM}/model.onnx`, isBinary: true, feeds: sentence },
  { name: 'minilm-l6 fp32, JSON', model: `${MINILM}/model.onnx`, isBinary: false, feeds: sentence },
  {
    name: 'minilm-l6 q8, binary',
    model: `${MINILM}/model_quantized.onnx`,
    isBinary: true,
    // Single tokens differ by more than the mean of a sentence does.
    tolerance: 5 * Q8_ENCODER,
    feeds: sentence,
  },
  { name: 'mobilenet-v2, binary', model: 'models/mobilenet-v2/model.onnx', isBinary: true, feeds: picture },
];

function encode(feeds: Feeds, isBinary: boolean): Request {
  const inputs = Object.entries(feeds).map(([name, { dtype, shape, data }]) => ({
    name,
    shape,
    datatype: dtype === 'i64' ? 'INT64' : 'FP32',
    ...(isBinary
      ? { parameters: { binary_data_size: data.byteLength } }
      : { data: Array.from(data as Float32Array, Number) }),
  }));
  const json = Buffer.from(JSON.stringify({ inputs, parameters: { binary_data_output: isBinary } }));
  const body = Buffer.concat([json, ...Object.values(isBinary ? feeds : {}).map(({ data }) => bytesOfArray(data))]);
  return { body, headers: { [JSON_LENGTH_HEADER]: json.length, 'content-length': body.length } };
}

/** @param names The model's inputs. */
export function requestsOf({ feeds, isBinary }: ServeCase, names: readonly string[]): Request[] {
  const next = seeded(1);
  return Array.from({ length: REQUESTS }, () => encode(feeds(next, names), isBinary));
}

/** The first output of the answer to a request. */
export async function firstOutput(url: string, { body, headers }: Request): Promise<TensorData> {
  const jsonBytes = String(headers[JSON_LENGTH_HEADER]);
  const response = await fetch(url, { method: 'POST', body, headers: { [JSON_LENGTH_HEADER]: jsonBytes } });
  const bytes = await response.arrayBuffer();
  const json = Buffer.from(bytes, 0, Number(response.headers.get(JSON_LENGTH_HEADER) ?? bytes.byteLength));
  if (!response.ok) throw new Error(`The server answered ${response.status}: ${String(json)}`);
  type Output = { shape: number[]; data?: number[]; parameters: { binary_data_size: number } };
  const [{ shape, data, parameters }] = (JSON.parse(String(json)) as { outputs: Output[] }).outputs;
  const binary = (): ArrayBuffer => bytes.slice(json.length, json.length + parameters.binary_data_size);
  return { dtype: 'f32', shape, data: data ? new Float32Array(data) : new Float32Array(binary()) };
}
