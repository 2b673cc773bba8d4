// The fast path for a small run, whose bookkeeping would otherwise take several times as long as its kernels. All its
// tensors are in one heap block, which is laid out once for a set of shapes.
import { byteLengthOf, copyInto, sameList, sizeOf, type TensorData, type TensorType } from '@heddle/types';
import type { Match } from '../fuse/fusion.js';
import { invalid } from '../graph/shape.js';
import { clientOf } from '../runtime/heap-client.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import { type LaunchOptions, launchSync } from '../runtime/launch.js';

/** The limit for all inputs together. The usual path copies larger ones faster, with `memcpy`. */
const MOST_INPUT_BYTES = 2 ** 17;
/** The limit for each result. A larger one may be worth leaving in the heap. */
const MOST_RESULT_BYTES = 2 ** 16 - 1;

export class ShortCall {
  readonly #match: Match;
  readonly #inputs: readonly TensorType[];
  readonly #results: readonly TensorType[];
  /** The byte offset of each input and each result, and then the size of the whole. */
  readonly #offsets = [0];
  readonly #isSmall: boolean;

  /** The match must have no appends. */
  constructor(match: Match, inputs: readonly TensorType[]) {
    this.#match = match;
    this.#inputs = inputs.map(({ dtype, shape }) => ({ dtype, shape: [...shape] }));
    this.#results = match.traced.executable.resultsFor(match.symbols).types;
    for (const type of [...inputs, ...this.#results])
      this.#offsets.push(this.#offsets[this.#offsets.length - 1] + 64 * Math.ceil(byteLengthOf(type) / 64));
    this.#isSmall =
      this.#offsets[inputs.length] <= MOST_INPUT_BYTES &&
      this.#results.every((type) => byteLengthOf(type) <= MOST_RESULT_BYTES);
  }

  fits(inputs: readonly TensorType[]): boolean {
    const own = this.#inputs;
    if (this.#match.traced.isDropped || inputs.length !== own.length) return false;
    for (let i = 0; i < own.length; i++)
      if (inputs[i].dtype !== own[i].dtype || !sameList(inputs[i].shape, own[i].shape)) return false;
    return true;
  }

  /** Gives nothing unless the tensors are small, and the program is loaded and short. */
  run(inputs: readonly TensorData[], options: LaunchOptions): TensorData[] | undefined {
    const program = this.#isSmall && this.#match.traced.executable.takeIfShort(this.#match.symbols);
    if (!program) return undefined;
    const [heap, offsets] = [getHeap(), this.#offsets];
    const client = clientOf(heap.memory);
    const block = heap.allocate(offsets[offsets.length - 1], 'input');
    try {
      const addresses: number[] = [];
      for (let i = 0; i < offsets.length - 1; i++) addresses.push(addressOf(block) + offsets[i]);
      for (let i = 0; i < inputs.length; i++) {
        const all = client.arrayOf(inputs[i].dtype);
        const { data } = inputs[i];
        if (data.length !== sizeOf(inputs[i].shape) || data[Symbol.toStringTag] !== all[Symbol.toStringTag])
          invalid(`Input ${i} must have ${sizeOf(inputs[i].shape)} elements, in a ${all[Symbol.toStringTag]}.`);
        copyInto(all, data, addresses[i] / all.BYTES_PER_ELEMENT);
      }
      launchSync(program, addresses, options);
      return this.#results.map(({ dtype, shape }, i) => {
        const all = client.arrayOf(dtype);
        const first = addresses[inputs.length + i] / all.BYTES_PER_ELEMENT;
        return { dtype, shape, data: all.slice(first, first + sizeOf(shape)) };
      });
    } finally {
      block.free();
    }
  }
}
