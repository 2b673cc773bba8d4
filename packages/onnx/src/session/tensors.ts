// Between the `Tensor`s of callers and the plain data of a run. Tensors are known by their fields and not by their
// class, because a client may have its own copy of onnxruntime-common.
import { arrayOf, byteLengthOf, bytesOfArray, type DataArray, sameList, sizeOf, type TensorData } from '@heddle/types';
import type { InferenceSession } from 'onnxruntime-common';
import { ABSENT, isSequence, Kind, sequenceOf } from '../containers.js';
import { elementTypes, nameOfElements } from '../element-types.js';
import { invalid, quote, showList, unimplemented } from '../errors.js';
import { packData, unpackData } from '../four-bits.js';
import type { OutputPort, Port } from '../plan/graph.js';
import { copyOf } from '../tensor-data.js';
import { Texts } from '../texts.js';
import { disposeAll, HeapValue } from './heap-value.js';
import { lazyTensor, residentOf } from './lazy-tensor.js';
import { Values } from './stage.js';
import { Tensor } from './tensor.js';

/** A smaller output is copied out at once, unless a run has appended to it. */
const LEAST_LAZY_BYTES = 64 * 1024;

const LEAST_SLOW_BYTES = 8 * 2 ** 20;

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const isTensor = (value: unknown): value is Tensor =>
  isRecord(value) && typeof value.type === 'string' && Array.isArray(value.dims);

export const listNames = (ports: readonly OutputPort[]): string =>
  ports.map(({ name }) => quote(name)).join(', ') || 'none';

const showPort = ({ shape, ...elements }: Port): string =>
  `${nameOfElements(elements)} ${shape ? showList(shape.map((size) => (size === '' ? '?' : size))) : 'of any shape'}`;

function showValue(value: unknown): string {
  if (isTensor(value)) return `${value.type} ${showList(value.dims)}`;
  return typeof value === 'object' && value !== null ? `a plain ${value.constructor?.name ?? 'object'}` : String(value);
}

function fits(port: Port, { type, dims }: Tensor): boolean {
  const { shape } = port;
  if (type !== nameOfElements(port) || !dims.every((size) => Number.isSafeInteger(size) && size >= 0)) return false;
  return (
    !shape || (shape.length === dims.length && shape.every((size, i) => typeof size === 'string' || size === dims[i]))
  );
}

/** Clients feed a scalar as `new Tensor(type, [value])`, which has one axis. As in onnxruntime, the model sees that axis. */
const standsForScalar = (input: Port, feed: Tensor): boolean =>
  input.shape?.length === 0 && fits({ ...input, shape: feed.dims.map(() => 1) }, feed);

/** A view of a tensor's elements. Where the runtime has `Float16Array`, a float16 tensor holds one of those. */
function elementsOf(tensor: Tensor, { name, dtype, hasFourBits }: Port): DataArray {
  let data: unknown;
  try {
    data = tensor.data;
  } catch (error) {
    invalid(`The tensor for ${quote(name)} cannot be read: ${(error as Error).message}`);
  }
  const array = arrayOf(hasFourBits ? 'u8' : dtype);
  const size = Math.ceil(sizeOf(tensor.dims) / (hasFourBits ? 2 : 1));
  const kind = ArrayBuffer.isView(data) ? (data as DataArray)[Symbol.toStringTag] : undefined;
  const suitable = kind === array.name || (dtype === 'f16' && String(kind) === 'Float16Array');
  const view = data as DataArray;
  if (!suitable || view.length < size) {
    invalid(`The tensor for ${quote(name)} is ${showValue(tensor)}, so its data must be a ${array.name} of ${size}.`);
  }
  return new array(view.buffer, view.byteOffset, size);
}

/**
 * Checks the feeds that the model has inputs for, and ignores the rest. The results are views of the caller's data,
 * or hold on to what lies in the heap until `disposeAll`.
 */
export function readFeeds(feeds: unknown, inputs: readonly Port[], texts: Texts): Values {
  if (!isRecord(feeds) || isTensor(feeds)) {
    invalid(
      `The feeds must be an object with a Tensor for each input (${listNames(inputs)}), not ${showValue(feeds)}.`,
    );
  }
  const values = new Values(texts);
  try {
    for (const input of inputs) values.set(input.name, readFeed(feeds, input, values));
    return values;
  } catch (error) {
    disposeAll(values);
    throw error;
  }
}

function readFeed(feeds: Record<string, unknown>, input: Port, values: Values): TensorData {
  const { name, container = 0 } = input;
  const feed = feeds[name];
  if (container & Kind.optional && (feed === undefined || feed === null)) return ABSENT;
  if (container & Kind.sequence) {
    if (!Array.isArray(feed))
      invalid(`The input ${quote(name)} must be an array of Tensors, and it is ${showValue(feed)}.`);
    return sequenceOf(feed.map((item) => readItem(item, input, values)));
  }
  if (feed === undefined) {
    const given = Object.keys(feeds).map(quote).join(', ') || 'none';
    invalid(`The input ${quote(name)} is missing. Pass a Tensor of ${showPort(input)}. The feeds are ${given}.`);
  }
  return readTensor(feed, input, values);
}

/** A sequence is never copied or freed, so its items must own their elements. */
function readItem(feed: unknown, input: Port, values: Values): TensorData {
  const item = readTensor(feed, input, values);
  using _ = item instanceof HeapValue ? item.resident : undefined;
  return copyOf(item);
}

function readStrings({ data, dims }: Tensor, name: string, { texts }: Values): TensorData {
  if (Array.isArray(data) && data.length === sizeOf(dims) && data.every((text) => typeof text === 'string'))
    return texts.encode(data, [...dims]);
  return invalid(`The data of the tensor for ${quote(name)} must be an array of ${sizeOf(dims)} strings.`);
}

function readTensor(feed: unknown, input: Port, values: Values): TensorData {
  const { name, dtype } = input;
  if (!isTensor(feed) || !(fits(input, feed) || standsForScalar(input, feed))) {
    invalid(`The input ${quote(name)} must be a Tensor of ${showPort(input)}, and it is ${showValue(feed)}.`);
  }
  if (input.isText) return readStrings(feed, name, values);
  if (input.hasFourBits)
    return { dtype, shape: [...feed.dims], data: unpackData(elementsOf(feed, input), dtype, sizeOf(feed.dims)) };
  const resident = residentOf(feed);
  // Some clients reshape a tensor by changing its `dims`.
  const isAsMade = resident?.dtype === dtype && sameList(resident.shape, feed.dims);
  return isAsMade ? new HeapValue(resident.share()) : { dtype, shape: [...feed.dims], data: elementsOf(feed, input) };
}

/** Whether an output is left in the heap, because it may well come back as one of these inputs. */
function staysInHeap(value: TensorData, inputs: readonly Port[]): value is HeapValue {
  // Where the runtime has Float16Array, only the constructor of `Tensor` knows to use it.
  if (!(value instanceof HeapValue) || (value.dtype === 'f16' && 'Float16Array' in globalThis)) return false;
  const asFeed = { type: elementTypes[value.dtype].name, dims: value.shape } as Tensor;
  return (
    value.resident.hasRoom || (byteLengthOf(value) >= LEAST_LAZY_BYTES && inputs.some((input) => fits(input, asFeed)))
  );
}

/** Whether an output is to be copied out, and that would keep the event loop waiting. */
export const isSlowToRead = (value: TensorData, inputs: readonly Port[]): value is HeapValue =>
  value instanceof HeapValue && byteLengthOf(value) >= LEAST_SLOW_BYTES && !staysInHeap(value, inputs);

/** Wraps a result, whose data it takes over. If the caller gave a tensor to hold it, that is filled too. */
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
