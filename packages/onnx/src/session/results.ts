// Turns the values that a run has computed into the `Tensor`s that the caller gets.
import { byteLengthOf, bytesOfArray, type DataArray, sizeOf, type TensorData } from '@heddle/types';
import type { InferenceSession } from 'onnxruntime-common';
import { ABSENT, isSequence } from '../containers.js';
import { elementTypes, nameOfElements } from '../element-types.js';
import { invalid, quote, unimplemented } from '../errors.js';
import { packData } from '../four-bits.js';
import type { OutputPort, Port } from '../graph/graph.js';
import { copyOf } from '../tensor-data.js';
import { HeapValue } from './heap-value.js';
import { lazyTensor } from './lazy-tensor.js';
import type { Values } from './runner.js';
import { Tensor } from './tensor.js';
import { elementsOf, fits, showPort, showValue } from './tensors.js';

/** The smallest output that is left in the heap in case it is fed back. One that a run has appended to always is. */
const LEAST_LAZY_BYTES = 64 * 1024;

/** From this size on, an output is copied out of the heap asynchronously, so as not to block the event loop. */
const LEAST_SLOW_BYTES = 8 * 2 ** 20;

/** Whether an output is left in the heap, because it may well come back as one of these inputs. */
function staysInHeap(value: TensorData, inputs: readonly Port[]): value is HeapValue {
  // Where the runtime has Float16Array, a float16 tensor must hold one. Only `Tensor`'s constructor sees to that, and a
  // lazy tensor bypasses it.
  if (!(value instanceof HeapValue) || (value.dtype === 'f16' && 'Float16Array' in globalThis)) return false;
  const asFeed = { type: elementTypes[value.dtype].name, dims: value.shape } as Tensor;
  return (
    value.resident.hasRoom || (byteLengthOf(value) >= LEAST_LAZY_BYTES && inputs.some((input) => fits(input, asFeed)))
  );
}

/** Whether an output is to be copied out, and that would keep the event loop waiting. */
export const isSlowToRead = (value: TensorData, inputs: readonly Port[]): value is HeapValue =>
  value instanceof HeapValue && byteLengthOf(value) >= LEAST_SLOW_BYTES && !staysInHeap(value, inputs);

/** Makes a `Tensor` that takes ownership of a result's data. If the caller gave a `holder`, that is filled too. */
function toOutput(value: TensorData, output: OutputPort, holder: Tensor | null, inputs: readonly Port[]): Tensor {
  const { dtype, shape } = value;
  const { hasFourBits } = output;
  const name = nameOfElements({ dtype, hasFourBits });
  const data = (): DataArray => (hasFourBits ? packData(value.data) : value.data);
  if (dtype === 'bf16') unimplemented(`The output ${quote(output.name)} is bfloat16, which a Tensor cannot hold.`);
  if (output.dtype && dtype !== output.dtype) {
    invalid(
      `The model declares its output ${quote(output.name)} as ${nameOfElements(output as Port)}, and computes ${elementTypes[dtype].name}.`,
    );
  }
  if (holder) {
    const actual = { name: output.name, dtype, hasFourBits, shape };
    if (!fits(actual, holder)) {
      invalid(
        `The output ${quote(output.name)} is ${showPort(actual)}, and the tensor for it is ${showValue(holder)}.`,
      );
    }
    bytesOfArray(elementsOf(holder, actual)).set(bytesOfArray(data()));
  } else if (!hasFourBits && staysInHeap(value, inputs)) {
    return lazyTensor(name, value.resident.share(), sizeOf(shape));
  }
  return new Tensor(name as 'float32', data() as Float32Array, [...shape]);
}

/** Gives an output of any kind. A sequence is an array, and an absent optional is null. */
export function toResult(values: Values, output: OutputPort, holder: Tensor | null, inputs: readonly Port[]): unknown {
  const value = values.get(output.name) as TensorData;
  if (!output.isText && !output.container) return toOutput(value, output, holder, inputs);
  if (holder) invalid(`The output ${quote(output.name)} cannot be written into a given tensor. Pass null for it.`);
  const toTensor = (x: TensorData): Tensor =>
    output.isText
      ? new Tensor('string', values.texts.decode(x), [...x.shape])
      : toOutput(copyOf(x), output, null, inputs);
  if (output.keys) return toMaps(value, output.keys);
  return value === ABSENT ? null : isSequence(value) ? value.items.map(toTensor) : toTensor(value);
}

const toMaps = ({ data }: TensorData, keys: readonly string[]): Record<string, unknown>[] =>
  Array.from({ length: data.length / keys.length }, (_, row) =>
    Object.fromEntries(keys.map((key, i) => [key, data[row * keys.length + i]])),
  );

/** Metadata must name a type, so an output that declares none is listed as float32. */
export function toMetadata({
  name,
  dtype = 'f32',
  shape = [],
  container,
  ...elements
}: OutputPort): InferenceSession.ValueMetadata {
  if (container) return { name, isTensor: false };
  return { name, isTensor: true, type: nameOfElements({ ...elements, dtype }) as Tensor['type'], shape: [...shape] };
}
