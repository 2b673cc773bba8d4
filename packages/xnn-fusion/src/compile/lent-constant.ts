// The constants of `g.lent`: weights that are in the heap only until they have been packed. Their owner may then free
// them, and reads them again if they are ever needed in another packing. A checksum tells whether it read the same
// elements.
import { bytesOfArray, copyOfArray, type DataArray, drain } from '@heddle/types';
import { symbol } from '../graph/dim.js';
import { type ConstantSource, START_LENGTH } from '../graph/ops.js';
import { DIGEST_BYTES } from '../kernels/checksum-kernel.js';
import { addressOf, getHeap } from '../runtime/heap.js';
import { Storage } from '../runtime/storage.js';
import type { Target } from '../targets/targets.js';
import { runKernel } from './fold.js';

/** The bytes that are summed between two yields, which take about a millisecond. */
const BYTES_PER_YIELD = 2 ** 23;

/** A digest of some bytes in the heap. It tells an accidental change, and differs from target to target. */
function* checksum(address: number, length: number, target: Target): Generator<void, string> {
  const heap = getHeap();
  using block = heap.allocate(DIGEST_BYTES, 'scratch');
  const digest = heap.bytes(addressOf(block), DIGEST_BYTES).fill(0);
  const whole = length - (length % 4);
  for (let at = 0; at < whole; at += BYTES_PER_YIELD) {
    const symbols = [Math.min(BYTES_PER_YIELD, whole - at) / 4];
    const plan = { kind: 'checksum', words: symbol(0) } as const;
    yield* runKernel({ plan, symbols, addresses: [address + at, addressOf(block)], cycles: 1 }, target);
  }
  return String.fromCharCode(...digest, ...heap.bytes(address + whole, length - whole));
}

/** What `lent` asks of the owner of some weights. */
export interface Lender {
  /** Called whenever a packed form has been made. It may dispose of the weights. */
  onPacked(): void;
  /** Gives the elements again, if they are needed after that to be packed in another way. */
  read(bytes: Uint8Array): void;
  /** Called if `read` has given other elements than the weights held. It must throw. */
  onChanged(): never;
}

/** @internal */
export class LentConstant implements ConstantSource {
  key: string;
  readonly start: DataArray;
  readonly #held: Storage;
  readonly #lender: Lender;
  #digest: { readonly text: string; readonly target: Target } | undefined;

  constructor(held: Storage, key: string, lender: Lender) {
    this.key = key;
    this.start = copyOfArray(held.data.subarray(0, START_LENGTH));
    this.#held = held;
    this.#lender = lender;
  }

  /** The elements' storage, until it is disposed. */
  get storage(): Storage | undefined {
    return this.#held.disposed ? undefined : this.#held;
  }

  get inMemory(): DataArray | undefined {
    return this.storage?.data;
  }

  read(bytes: Uint8Array): void {
    if (this.storage) return bytes.set(bytesOfArray(this.storage.data));
    using block = getHeap().allocate(bytes.length, 'weights before packing');
    const again = getHeap().bytes(addressOf(block), bytes.length);
    this.#lender.read(again);
    const digest = this.#digest;
    if (digest && drain(checksum(addressOf(block), bytes.length, digest.target)) !== digest.text)
      this.#lender.onChanged();
    bytes.set(again);
  }

  /** Takes a checksum of the elements while they are still in the heap, against which `read` checks them later. */
  *takeDigest(target: Target): Generator<void, void> {
    const held = this.storage?.share();
    try {
      if (held) this.#digest ??= { text: yield* checksum(held.address, held.bytes, target), target };
    } finally {
      held?.dispose();
    }
  }

  /** Tells the lender that a packed form has been made. */
  handBack(): void {
    this.#lender.onPacked();
  }
}
