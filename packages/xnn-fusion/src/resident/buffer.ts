// The memory behind resident tensors. Nobody has to dispose of it: it is freed when it is collected, and since the
// collector cannot see how full the heap is, what has lain unused for longest is moved out to ordinary memory.
import { setImmediate } from 'node:timers';
import { copyOfArray, type DataArray, type TensorType } from '@heddle/types';
import { getHeap } from '../runtime/heap.js';
import { makeBallast } from '../runtime/reservation.js';
import { Storage } from '../runtime/storage.js';

/** Past this many bytes, blocks that none of the last `RECENT_RUNS` runs has used are moved out. */
const MOST_BYTES = 512 * 2 ** 20;
const RECENT_RUNS = 16;
/** The collector is told of blocks from this size up. */
const LEAST_BALLAST_BYTES = 64 * 1024;

/** A block's elements. It is apart from the block, so that the lists below do not keep that alive. */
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

/** Registering costs more than a small run, and most blocks are freed at once. So new ones wait here for a while. */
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

/** Tensors that share a block are prefixes of each other along one axis, and the block may have room after the longest. */
export class ResidentBuffer {
  /** The whole block, with its room. */
  type: TensorType;
  /** The shape of the longest tensor that it holds, or is being given by a run. */
  filled: readonly number[];
  /** The tensors and runs that hold it. */
  holders = 0;
  ballast: object | undefined;
  readonly #cell: Cell;

  /** @param maker What it is moved out with. */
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

  /** Takes the place of its memory. Runs that are reading the old memory must have retained it. */
  replace(storage: Storage): void {
    this.type = storage.type;
    this.ballast = undefined;
    setStorage(this.#cell, storage);
  }

  /** Makes the collector feel its size, for a block that is not going to be disposed of. */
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
