// What the engines share. Each is a module for `isolate()`, and all are timed through the same `session.run()`.
import type { InferenceSession, Tensor } from '@heddle/onnx';
import type { DataType, TensorData } from '@heddle/types';
import type { Prepared } from '../harness/isolated.js';

export type Engine = 'heddle' | 'onnxruntime-node' | 'onnxruntime-web' | 'openvino';

export const engineModule = (engine: Engine): URL => new URL(`./${engine}.js`, import.meta.url);

/**
 * The `extra` session option that onnxruntime-node runs with. On x86 without VNNI, its default 8-bit products saturate
 * at 16 bits, and a quantised model's results are then wrong.
 */
export const EXACT_8_BIT_PRODUCTS = { session: { x64quantprecision: '1' } };

export interface Setup {
  /** A path, or the model itself. */
  readonly model: string | Uint8Array;
  /** In the order of the model's inputs. */
  readonly inputs: readonly TensorData[];
  readonly threads: number;
  readonly target: string;
}

export interface Facts {
  /** In the order of the model's outputs. */
  readonly outputs: readonly TensorData[];
  /** The floating-point operations of one run, if the engine counts them. */
  readonly flops?: number;
}

type Session = Pick<InferenceSession, 'inputNames' | 'outputNames'> & {
  run(feeds: InferenceSession.FeedsType): Promise<InferenceSession.ReturnType>;
};

const typeNames: Partial<Record<DataType, Tensor.Type>> = {
  f32: 'float32',
  f64: 'float64',
  i32: 'int32',
  i64: 'int64',
};

export function toTensorData({ type, dims, data }: Tensor): TensorData {
  const dtype = (Object.keys(typeNames) as DataType[]).find((key) => typeNames[key] === type);
  if (!dtype) throw new Error(`The benchmarks take float32, float64, int32 and int64 tensors, not ${type}.`);
  return { dtype, shape: [...dims], data } as TensorData;
}

export function feedsOf(session: Session, EngineTensor: typeof Tensor, { inputs }: Setup): InferenceSession.FeedsType {
  const tensors = inputs.map(
    ({ dtype, data, shape }) => new EngineTensor(typeNames[dtype] as 'float32', data as Float32Array, shape),
  );
  return Object.fromEntries(session.inputNames.map((name, i) => [name, tensors[i]]));
}

/** Runs a session once, for its outputs. */
export async function prepareSession(
  session: Session,
  EngineTensor: typeof Tensor,
  setup: Setup,
): Promise<Prepared<Facts>> {
  const feeds = feedsOf(session, EngineTensor, setup);
  const results = await session.run(feeds);
  const outputs = session.outputNames.map((name) => toTensorData(results[name]));
  // An engine may put off copying a result until its data is read.
  const work = async (): Promise<unknown> => Object.values(await session.run(feeds)).map(({ data }) => data);
  return { facts: { outputs }, work };
}

/** Throws unless onnxruntime's native library is in this process exactly when it should be. */
export function proveNativeLibrary(engine: Engine): void {
  const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] };
  const loaded = sharedObjects.some((file) => file.includes('onnxruntime_binding'));
  if (loaded !== (engine === 'onnxruntime-node')) {
    throw new Error(`The process of ${engine} has ${loaded ? '' : 'not '}loaded onnxruntime's native library.`);
  }
}
