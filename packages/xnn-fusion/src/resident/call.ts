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

/** A block that has to be made gets this much more than it needs, so appending costs a constant time on average. */
const GROWTH = 1.5;
const SPARE = 32;
const MOST_BUFFER_BYTES = 2 ** 31 - 1;

function copyTo(storage: Storage, input: CheckedInput): Storage {
  const from = input instanceof Resident ? { data: input.buffer().data, shape: input.buffer().type.shape } : input;
  const to = { data: storage.data, shape: storage.type.shape };
  // A block with room on another axis goes by way of a dense copy.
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

/** The block of an input, if nothing has been written after it there, and it has room on no other axis. */
function appendableBuffer(input: CheckedInput, axis: number): ResidentBuffer | undefined {
  const buffer = input instanceof Resident ? input.buffer() : undefined;
  if (!buffer?.storage) return undefined;
  const [{ shape }, { filled }, whole] = [input, buffer, buffer.type.shape];
  for (let i = 0; i < shape.length; i++)
    if (filled[i] !== shape[i] || (i !== axis && whole[i] !== shape[i])) return undefined;
  return buffer;
}

/**
 * The value of each room, in the order of their symbols. It is the room that its inputs have already, if that is enough,
 * and otherwise what they are all to get. A decoder has dozens of them for each token, so this is one plain loop.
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
  /** The values of the symbols, and then the rooms. */
  readonly symbols: number[];
  /** The block of each result. */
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
      // First, so that no input is moved out to make room for the rest.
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

  /** A block with this room that starts with `input`, and in which the rest of `result` is this run's to write. */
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
