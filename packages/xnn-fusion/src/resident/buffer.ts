// The memory behind resident tensors. Nobody has to dispose of it: it is freed when it is garbage collected. The
// collector cannot see how full the tensor heap is, so buffers that have not been used for a while are also moved out
// to ordinary memory.
import { setImmediate } from 'node:timers';
import { copyOfArray, type DataArray, type TensorType } from '@heddle/types';
import { getHeap } from '../runtime/heap.js';
import { makeBallast } from '../runtime/reservation.js';
import { Storage } from '../runtime/storage.js';

/** While resident tensors hold more bytes of the heap than this, the idle ones are moved out. */
const MOST_BYTES = 512 * 2 ** 20;
/** A buffer is idle if none of this many latest runs has used it. */
const RECENT_RUNS = 16;
/** A buffer of this size or more gets ballast, which tells the garbage collector how much memory it holds. */
const LEAST_BALLAST_BYTES = 64 * 1024;

/**
 * A buffer's elements. They are a separate object so that the lists below can hold them without keeping the buffer
 * alive.
 */
interface Cell {
  /** Undefined once the elements have been moved out, or freed. */
  storage: Storage | undefined;
  moved: DataArray | undefined;
  /** How many unfinished runs use it, and the number of the last that did. */
  runs: number;
  lastRun: number;
  readonly maker: object;
  isRegistered: boolean;
}

/** The cells that are in the heap. */
const cells = new Set<Cell>();
const collected = new FinalizationRegistry<Cell>((cell) => setStorage(cell, undefined));
let [heldBytes, runCount] = [0, 0];

function setStorage(cell: Cell, storage: Storage | undefined): void {
  heldBytes += (storage?.bytes ?? 0) - (cell.storage?.bytes ?? 0);
  cell.storage?.dispose();
  cell.storage = storage;
  if (storage) return void cells.add(cell);
  cells.delete(cell);
  if (cell.isRegistered) collected.unregister(cell);
}

/**
 * Buffers that are not yet in the `FinalizationRegistry`. Registering one costs more than a small run, and most are
 * disposed before their turn comes.
 */
const young: [ResidentBuffer, Cell][] = [];
const MOST_YOUNG = 64;
let isSweepDue = false;

function registerYoung(): void {
  for (const [buffer, cell] of young.splice(0)) {
    cell.isRegistered = cell.storage !== undefined;
    if (cell.isRegistered) collected.register(buffer, cell, cell);
  }
}

function registerSoon(buffer: ResidentBuffer, cell: Cell): void {
  if (young.push([buffer, cell]) > MOST_YOUNG) return registerYoung();
  if (isSweepDue) return;
  isSweepDue = true;
  setImmediate(() => {
    isSweepDue = false;
    registerYoung();
  }).unref();
}

/** Moves the idle cells that `test` accepts out of the heap, oldest first. Returns whether there were any. */
function moveOut(test: (cell: Cell) => boolean): boolean {
  const before = heldBytes;
  for (const cell of cells) {
    if (cell.runs > 0 || !test(cell)) continue;
    cell.moved = copyOfArray((cell.storage as Storage).data);
    setStorage(cell, undefined);
  }
  return heldBytes < before;
}

export const moveOutMadeBy = (maker: object): void => void moveOut((cell) => cell.maker === maker);

export function noteRun(): void {
  runCount++;
  if (heldBytes > MOST_BYTES) moveOut(({ lastRun }) => heldBytes > MOST_BYTES && runCount - lastRun > RECENT_RUNS);
}

/**
 * The memory of one or more resident tensors. They are prefixes of each other along one axis, which may have spare
 * capacity.
 */
export class ResidentBuffer {
  /** The type of the whole buffer, with its spare capacity. */
  type: TensorType;
  /** The shape of the longest tensor that it holds, or is being given by a run. */
  filled: readonly number[];
  /** The tensors and runs that hold it. */
  holders = 0;
  ballast: object | undefined;
  readonly #cell: Cell;

  /** @param maker Stands for the function that made it. When that is disposed, the buffer is moved out of the heap. */
  constructor(type: TensorType, maker: object, bytes?: number) {
    const heap = getHeap();
    heap.evict ??= () => moveOut(() => true);
    this.type = type;
    this.filled = type.shape;
    this.#cell = { storage: undefined, moved: undefined, runs: 0, lastRun: runCount, maker, isRegistered: false };
    setStorage(this.#cell, new Storage(type, 'result', bytes));
    registerSoon(this, this.#cell);
  }

  /** Its memory, unless it has been moved out. */
  get storage(): Storage | undefined {
    return this.#cell.storage;
  }

  get data(): DataArray {
    return this.#cell.storage?.data ?? (this.#cell.moved as DataArray);
  }

  /** Keeps it, and keeps it in the heap, until `endRun`. */
  beginRun(): void {
    this.holders++;
    this.#cell.runs++;
    this.#cell.lastRun = runCount;
  }

  endRun(): void {
    this.#cell.runs--;
    this.release();
  }

  /** Swaps its memory for another. Runs that are reading the old memory must have retained it. */
  replace(storage: Storage): void {
    this.type = storage.type;
    this.ballast = undefined;
    setStorage(this.#cell, storage);
  }

  /**
   * Makes the garbage collector count its size. It is called for a buffer that its user does not seem to dispose of.
   */
  addGcPressure(): void {
    const bytes = this.storage?.bytes ?? 0;
    if (bytes >= LEAST_BALLAST_BYTES) this.ballast ??= makeBallast(bytes);
  }

  release(): void {
    if (--this.holders > 0) return;
    this.ballast = this.#cell.moved = undefined;
    setStorage(this.#cell, undefined);
  }
}
