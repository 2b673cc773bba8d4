// Lays out the memory of one run on resident tensors.
import { type TensorData, type TensorType } from '@heddle/types';
import type { Results } from '../fuse/executable.js';
import type { Match } from '../fuse/fusion.js';
import type { Dim } from '../graph/dim.js';
import type { Append } from '../graph/signature.js';
import { Storage } from '../runtime/storage.js';
import { noteRun, ResidentBuffer } from './buffer.js';
import { copyPrefix, Resident } from './resident.js';

export type CheckedInput = Resident | TensorData;

/**
 * A new buffer's capacity is this many times the length that it needs, so appending takes a constant time on average.
 */
const GROWTH = 1.5;
/** It also gets this many more positions, so that a short one does not have to grow at once. */
const SPARE = 32;
const MOST_BUFFER_BYTES = 2 ** 31 - 1;

function copyTo(storage: Storage, input: CheckedInput): Storage {
  const from = input instanceof Resident ? { data: input.buffer().data, shape: input.buffer().type.shape } : input;
  const to = { data: storage.data, shape: storage.type.shape };
  // `copyPrefix` allows spare capacity on one axis only. A buffer that has it on another goes by way of a dense copy.
  const axes = input.shape.filter((size, i) => size !== from.shape[i] || size !== to.shape[i]).length;
  copyPrefix(input.shape, axes > 1 ? { data: (input as Resident).read(), shape: input.shape } : from, to);
  return storage;
}

/** A resident tensor with these elements, which the caller must dispose of. */
export function toResident(input: CheckedInput, maker: object): Resident {
  if (input instanceof Resident) return input.share();
  const type = { dtype: input.dtype, shape: [...input.shape] };
  const buffer = new ResidentBuffer(type, maker);
  copyTo(buffer.storage as Storage, input);
  return new Resident(type, buffer);
}

const withCapacity = ({ dtype, shape }: TensorType, axis: number, capacity: number): TensorType => ({
  dtype,
  shape: shape.with(axis, capacity),
});

/**
 * The buffer of an input, if it can be appended to in place: nothing follows the input there, and no other axis has
 * spare capacity.
 */
function appendableBuffer(input: CheckedInput, axis: number): ResidentBuffer | undefined {
  const buffer = input instanceof Resident ? input.buffer() : undefined;
  if (!buffer?.storage) return undefined;
  const [{ shape }, { filled }, whole] = [input, buffer, buffer.type.shape];
  for (let i = 0; i < shape.length; i++)
    if (filled[i] !== shape[i] || (i !== axis && whole[i] !== shape[i])) return undefined;
  return buffer;
}

/**
 * The value of each capacity, in the order of their symbols: what the inputs' buffers have already if that is enough,
 * and otherwise what they will grow to. A decoder has dozens of appends for each token, so this is one plain loop.
 */
export function capacitiesFor(
  appends: readonly Append[],
  inputs: readonly CheckedInput[],
  { types, bytes }: Results,
): Map<Dim, number> {
  const found = new Map<Dim, { needed: number; existing: number; mostBytes: number }>();
  for (let i = 0, last, capacity; i < appends.length; i++) {
    const { parameter, result, axis } = appends[i];
    if (!last || capacity !== appends[i].capacity) {
      capacity = appends[i].capacity;
      last = found.get(capacity) ?? { needed: types[result].shape[axis], existing: 0, mostBytes: 0 };
      found.set(capacity, last);
    }
    if (last.existing < last.needed) last.existing = appendableBuffer(inputs[parameter], axis)?.type.shape[axis] ?? 0;
    last.mostBytes = Math.max(last.mostBytes, bytes[result]);
  }
  const capacities = new Map<Dim, number>();
  for (const [capacity, { needed, existing, mostBytes }] of found) {
    const wanted = existing >= needed ? existing : Math.ceil(needed * GROWTH) + SPARE;
    capacities.set(capacity, Math.min(wanted, Math.floor((MOST_BUFFER_BYTES * needed) / mostBytes)));
  }
  return capacities;
}

export class Call implements Disposable {
  /** The addresses of the parameters, then of the results. */
  readonly externals: number[] = [];
  /** The values of the symbols, and then the capacities. */
  readonly symbols: number[];
  /** The buffer of each result. */
  readonly buffers: ResidentBuffer[] = [];
  readonly #types: readonly TensorType[];
  readonly #varyingAxes: readonly (readonly number[])[];
  readonly #maker: object;
  readonly #used: ResidentBuffer[] = [];
  readonly #retained: Storage[] = [];

  constructor({ traced, symbols }: Match, inputs: readonly CheckedInput[], maker: object) {
    const results = traced.executable.resultsFor(symbols);
    const { types, bytes } = results;
    const capacities = capacitiesFor(traced.appends, inputs, results);
    this.#types = types;
    this.#varyingAxes = traced.executable.varyingAxes;
    this.#maker = maker;
    this.symbols = [...symbols, ...capacities.values()];
    noteRun();
    try {
      // The inputs are marked as in use first, so that the allocations below cannot move one of them out of the heap.
      for (const input of inputs) if (input instanceof Resident) this.#use(input.buffer());
      for (const { parameter, result, axis, capacity } of traced.appends) {
        const buffer = this.#extend(inputs[parameter], axis, capacities.get(capacity) as number, types[result]);
        this.externals[parameter] = this.#retain(buffer.storage as Storage);
        this.buffers[result] = buffer;
      }
      inputs.forEach((input, i) => (this.externals[i] ??= traced.isRead[i] ? this.#addressOf(input) : 0));
      types.forEach((type, i) => {
        const buffer = (this.buffers[i] ??= this.#use(new ResidentBuffer(type, maker, bytes[i])));
        this.externals[inputs.length + i] = (buffer.storage as Storage).address;
      });
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
  }

  /** To be called once the run has succeeded. */
  results(): Resident[] {
    return this.#types.map((type, i) => new Resident(type, this.buffers[i], this.#varyingAxes[i]));
  }

  [Symbol.dispose](): void {
    for (const storage of this.#retained) storage.release();
    for (const buffer of this.#used) buffer.endRun();
  }

  #use(buffer: ResidentBuffer): ResidentBuffer {
    buffer.beginRun();
    this.#used.push(buffer);
    return buffer;
  }

  #retain(storage: Storage): number {
    storage.retain();
    this.#retained.push(storage);
    return storage.address;
  }

  #addressOf(input: CheckedInput): number {
    const storage = input instanceof Resident && !input.hasRoom ? input.buffer().storage : undefined;
    if (storage) return this.#retain(storage);
    const copy = new Storage({ dtype: input.dtype, shape: input.shape }, 'input');
    this.#retained.push(copy);
    return copyTo(copy, input).address;
  }

  /** A buffer of this capacity that starts with `input`, and in which this run may write the rest of `result`. */
  #extend(input: CheckedInput, axis: number, capacity: number, result: TensorType): ResidentBuffer {
    let buffer = appendableBuffer(input, axis);
    if (!buffer)
      copyTo(
        (buffer = this.#use(new ResidentBuffer(withCapacity(input, axis, capacity), this.#maker))).storage as Storage,
        input,
      );
    else if (buffer.type.shape[axis] !== capacity)
      buffer.replace(copyTo(new Storage(withCapacity(input, axis, capacity), 'result'), input));
    buffer.filled = result.shape;
    return buffer;
  }
}
