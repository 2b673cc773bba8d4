// Hands a tensor to another engine or another process. This file loads no engine, since `start-process.ts` imports it
// before its clock starts.
import type { Tensor } from '@heddle/onnx';

/** A tensor's fields alone, which can be sent to another process. */
export type PlainTensor = Pick<Tensor, 'type' | 'data' | 'dims'>;

/** Where the runtime has `Float16Array`, a float16 tensor holds one. It is replaced by a view of its bits. */
export function toPlain({ type, data, dims }: Tensor): PlainTensor {
  if (type !== 'float16') return { type, data, dims };
  const { buffer, byteOffset, length } = data as Uint16Array;
  return { type, data: new Uint16Array(buffer, byteOffset, length), dims };
}

/** Makes a tensor of an engine's own class. That class would wrap float16 bits again, which onnxruntime-node cannot read. */
export function fromPlain(EngineTensor: typeof Tensor, { type, data, dims }: PlainTensor): Tensor {
  const tensor = new EngineTensor(type, data, dims);
  return type === 'float16' ? Object.defineProperty(tensor, 'data', { value: data }) : tensor;
}
