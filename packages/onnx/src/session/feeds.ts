// Checks the `Tensor`s that a caller feeds against the model's inputs, and turns them into the values of a run.
import { sameList, sizeOf, type TensorData } from '@heddle/types';
import { ABSENT, Kind, sequenceOf } from '../containers.js';
import { invalid, quote } from '../errors.js';
import { unpackData } from '../four-bits.js';
import type { Port } from '../graph/graph.js';
import type { StringTable } from '../string-table.js';
import { copyOf } from '../tensor-data.js';
import { disposeAll, HeapValue } from './heap-value.js';
import { residentOf } from './lazy-tensor.js';
import { Values } from './runner.js';
import type { Tensor } from './tensor.js';
import { elementsOf, fits, isRecord, isTensor, listNames, showPort, showValue } from './tensors.js';

/** Clients feed a scalar as `new Tensor(type, [value])`, which has one axis. As in onnxruntime, the model sees that axis. */
const standsForScalar = (input: Port, feed: Tensor): boolean =>
  input.shape?.length === 0 && fits({ ...input, shape: feed.dims.map(() => 1) }, feed);

/**
 * Checks the feeds that the model has inputs for, and ignores the rest. The results are views of the caller's data,
 * or hold on to what lies in the heap until `disposeAll`.
 */
export function readFeeds(feeds: unknown, inputs: readonly Port[], texts: StringTable): Values {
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
  // Some clients reshape a tensor by changing its `dims`. Its copy in the heap then has the wrong shape, and is not
  // used.
  const isAsMade = resident?.dtype === dtype && sameList(resident.shape, feed.dims);
  return isAsMade ? new HeapValue(resident.share()) : { dtype, shape: [...feed.dims], data: elementsOf(feed, input) };
}
