// Lays out the memory of one run on resident tensors.
import { type TensorData, type TensorType } from '@heddle/types';
import type { Match } from '../fusion.js';
import type { Results } from '../compile/executable.js';
import type { Dim } from '../graph/dim.js';
import { Storage } from '../runtime/storage.js';
import type { Append } from '../schedule/schedule.js';
import { Block, noteRun } from './block.js';
import { copyPrefix, Resident } from './resident.js';

export type CheckedInput = Resident | TensorData;

/** A block that has to be made gets this much more than it needs, so appending costs a constant time on average. */
const [GROWTH, SPARE] = [1.5, 32];
const MOST_BLOCK_BYTES = 2 ** 31 - 1;

function copyTo(storage: Storage, input: CheckedInput): Storage {
  const from = input instanceof Resident ? { data: input.block().data, shape: input.block().type.shape } : input;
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
  const block = new Block(type, maker);
  copyTo(block.storage as Storage, input);
  return new Resident(type, block);
}

const withRoom = ({ dtype, shape }: TensorType, axis: number, room: number): TensorType => ({
  dtype,
  shape: shape.with(axis, room),
});

/** The block of an input, if nothing has been written after it there, and it has room on no other axis. */
function openBlock(input: CheckedInput, axis: number): Block | undefined {
  const block = input instanceof Resident ? input.block() : undefined;
  if (!block?.storage) return undefined;
  const [{ shape }, { filled }, whole] = [input, block, block.type.shape];
  for (let i = 0; i < shape.length; i++)
    if (filled[i] !== shape[i] || (i !== axis && whole[i] !== shape[i])) return undefined;
  return block;
}

/**
 * The value of each room, in the order of their symbols. It is the room that its inputs have already, if that is enough,
 * and otherwise what they are all to get. A decoder has dozens of them for each token, so this is one plain loop.
 */
export function roomsFor(
  appends: readonly Append[],
  inputs: readonly CheckedInput[],
  { types, bytes }: Results,
): Map<Dim, number> {
  const found = new Map<Dim, { needed: number; existing: number; mostBytes: number }>();
  for (let i = 0, last, room; i < appends.length; i++) {
    const { parameter, result, axis } = appends[i];
    if (!last || room !== appends[i].room) {
      room = appends[i].room;
      last = found.get(room) ?? { needed: types[result].shape[axis], existing: 0, mostBytes: 0 };
      found.set(room, last);
    }
    if (last.existing < last.needed) last.existing = openBlock(inputs[parameter], axis)?.type.shape[axis] ?? 0;
    last.mostBytes = Math.max(last.mostBytes, bytes[result]);
  }
  const rooms = new Map<Dim, number>();
  for (const [room, { needed, existing, mostBytes }] of found) {
    const wanted = existing >= needed ? existing : Math.ceil(needed * GROWTH) + SPARE;
    rooms.set(room, Math.min(wanted, Math.floor((MOST_BLOCK_BYTES * needed) / mostBytes)));
  }
  return rooms;
}

export class Call implements Disposable {
  /** The addresses of the parameters, then of the results. */
  readonly externals: number[] = [];
  /** The values of the symbols, and then the rooms. */
  readonly symbols: number[];
  /** The block of each result. */
  readonly blocks: Block[] = [];
  readonly #types: readonly TensorType[];
  readonly #varyingAxes: readonly (readonly number[])[];
  readonly #maker: object;
  readonly #used: Block[] = [];
  readonly #retained: Storage[] = [];

  constructor({ variant, symbols }: Match, inputs: readonly CheckedInput[], maker: object) {
    const results = variant.executable.resultsFor(symbols);
    const { types, bytes } = results;
    const rooms = roomsFor(variant.appends, inputs, results);
    this.#types = types;
    this.#varyingAxes = variant.executable.varyingAxes;
    this.#maker = maker;
    this.symbols = [...symbols, ...rooms.values()];
    noteRun();
    try {
      // First, so that no input is moved out to make room for the rest.
      for (const input of inputs) if (input instanceof Resident) this.#use(input.block());
      for (const { parameter, result, axis, room } of variant.appends) {
        const block = this.#extend(inputs[parameter], axis, rooms.get(room) as number, types[result]);
        this.externals[parameter] = this.#retain(block.storage as Storage);
        this.blocks[result] = block;
      }
      inputs.forEach((input, i) => (this.externals[i] ??= variant.isRead[i] ? this.#addressOf(input) : 0));
      types.forEach((type, i) => {
        const block = (this.blocks[i] ??= this.#use(new Block(type, maker, bytes[i])));
        this.externals[inputs.length + i] = (block.storage as Storage).address;
      });
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
  }

  /** To be called once the run has succeeded. */
  results(): Resident[] {
    return this.#types.map((type, i) => new Resident(type, this.blocks[i], this.#varyingAxes[i]));
  }

  [Symbol.dispose](): void {
    for (const storage of this.#retained) storage.release();
    for (const block of this.#used) block.endRun();
  }

  #use(block: Block): Block {
    block.beginRun();
    this.#used.push(block);
    return block;
  }

  #retain(storage: Storage): number {
    storage.retain();
    this.#retained.push(storage);
    return storage.address;
  }

  #addressOf(input: CheckedInput): number {
    const storage = input instanceof Resident && !input.hasRoom ? input.block().storage : undefined;
    if (storage) return this.#retain(storage);
    const copy = new Storage({ dtype: input.dtype, shape: input.shape }, 'input');
    this.#retained.push(copy);
    return copyTo(copy, input).address;
  }

  /** A block with this room that starts with `input`, and in which the rest of `result` is this run's to write. */
  #extend(input: CheckedInput, axis: number, room: number, result: TensorType): Block {
    let block = openBlock(input, axis);
    if (!block)
      copyTo((block = this.#use(new Block(withRoom(input, axis, room), this.#maker))).storage as Storage, input);
    else if (block.type.shape[axis] !== room)
      block.replace(copyTo(new Storage(withRoom(input, axis, room), 'result'), input));
    block.filled = result.shape;
    return block;
  }
}
