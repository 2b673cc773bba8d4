// The tensor heap: one shared WebAssembly.Memory for each thread that uses this package, which holds tensors, packed
// weights, scratch and code. An address is an offset in it, so native and WebAssembly kernels take the same arguments.
// Code lives in it too, so that all of it goes back to the system with the thread. In Node.js it has its whole size
// from the start, and in a browser it grows.
import { type Block, CachingAllocator } from '@heddle/mem-stats';
import { HeddleError } from '@heddle/types';
import { AddressSpace } from './address-space.js';
import { FIXED_BYTES } from './fixed-addresses.js';
import { HUGE_PAGE_BYTES, HugePages } from './huge-pages.js';
import { explainUndisposed, reclaim } from './lease.js';
import { createOverflowAllocator } from './overflow-memory.js';
import { explainCapacity, reserveHeap } from './reservation.js';
import { inPages, PAGE_BYTES, type System } from './system/system.js';
import { WASM_PAGE } from './wasm-pages.js';

/**
 * The allocator takes memory in chunks of this size. Weights of a few MiB fill one with little waste, and untouched
 * pages cost nothing.
 */
const CHUNK_BYTES = 16 * 2 ** 20;
const CODE_CHUNK_BYTES = 2 ** 20;
/** A smaller array holds too few whole huge pages to be worth asking for them. */
const LEAST_HUGE_BYTES = 4 * 2 ** 20;
/**
 * If the heap has had to take a new chunk while it holds more unused bytes than this, it gives its empty chunks back.
 */
const IDLE_BYTES = 16 * 2 ** 20;

/** A copy of fewer bytes takes less time in JavaScript than the call to `memcpy` would. */
const LEAST_NATIVE_COPY = 16 * 1024;

export type HeapBlock = Block<number>;
export const addressOf = (block: HeapBlock): number => block.chunk + block.offset;

export class Heap {
  readonly #reservation = reserveHeap();
  readonly memory = this.#reservation.memory;
  /**
   * `buffer`, `words` and `doubles` are replaced when the memory grows. The old ones stay valid, at their old length.
   */
  buffer: ArrayBufferLike = this.memory.buffer;
  words = new Uint32Array(this.buffer);
  doubles = new Float64Array(this.buffer);
  onGrown: ((bytes: number) => void) | undefined;
  /** Called when the heap is full, to move something out of it. It returns whether it freed anything. */
  evict: (() => boolean) | undefined;
  /** The last page stays free as well, because a load may run one vector past the end of a block. */
  readonly #range = [FIXED_BYTES, this.#reservation.capacity - WASM_PAGE] as const;
  readonly #data: CachingAllocator<number>;
  readonly #code: CachingAllocator<number>;
  #system: System | undefined;
  #hugePages: HugePages | undefined;
  #overflow: CachingAllocator<number> | undefined;
  /** The end of all that has ever been in use. On Windows, the pages past it are left uncommitted. */
  #highWater = FIXED_BYTES;

  constructor() {
    const space = new AddressSpace(...this.#range);
    const source = {
      allocate: (size: number) => {
        const address = space.take(inPages(size));
        if (address === undefined || this.#raiseHighWater(address + inPages(size) + WASM_PAGE)) return address;
        space.give(address, inPages(size));
        return undefined;
      },
      free: (address: number, size: number) => {
        this.#system?.discard(this.bytes(address, inPages(size)));
        space.give(address, inPages(size));
      },
    };
    this.#data = new CachingAllocator({ source, alignment: 64, chunkSize: CHUNK_BYTES });
    this.#code = new CachingAllocator({ source, alignment: PAGE_BYTES, chunkSize: CODE_CHUNK_BYTES });
  }

  /** Called when a native target is first tried. Until then the heap makes no system call, so WebAssembly needs no koffi. */
  useSystem(system: System): void {
    const [start, end] = this.#range;
    this.#system = system;
    const pages = this.bytes(start, end - start);
    if (system.adviseHugePages) this.#hugePages = new HugePages(system.adviseHugePages, pages, system.addressOf(pages));
    system.commitment?.decommit(new Uint8Array(this.buffer, this.#highWater));
  }

  /** Gives the memory that holds nothing back to the system. */
  trim(): void {
    this.#data.release();
    this.#code.release();
    this.#overflow?.release();
  }

  /**
   * Like `trim`, but also for the large gaps between blocks, which stay reserved. It gives only whole huge pages back,
   * so that those in use are not split.
   */
  discardUnused(): void {
    const system = this.#system;
    if (!system) return;
    this.#data.release();
    const start = system.addressOf(this.bytes(0, 1));
    for (const { chunk, blocks } of this.#data.snapshot().chunks) {
      for (const { offset, size } of blocks.filter(({ free }) => free)) {
        const first = inPages(start + chunk + offset, HUGE_PAGE_BYTES) - start;
        const pages = Math.floor((chunk + offset + size - first) / HUGE_PAGE_BYTES);
        if (pages > 0) system.discard(this.bytes(first, pages * HUGE_PAGE_BYTES));
      }
    }
  }

  bytes(address: number, length: number): Uint8Array {
    return new Uint8Array(this.buffer, address, length);
  }

  allocate(bytes: number, label: string): HeapBlock {
    const data = this.#data;
    const before = data.reserved;
    const block = this.#take(data, bytes, label);
    if (data.reserved > before && data.reserved - data.allocated > IDLE_BYTES) data.release();
    this.#hugePages?.onBlock(addressOf(block), addressOf(block) + bytes);
    return block;
  }

  /**
   * Allocates what only native kernels read. Once the heap is half full, that goes outside it, where `bytes()` cannot
   * reach.
   */
  allocateAnywhere(bytes: number, label: string): HeapBlock {
    if (!this.#system || this.#data.allocated + bytes <= this.buffer.byteLength / 2) return this.allocate(bytes, label);
    return (this.#overflow ??= createOverflowAllocator(this.#system, this.buffer, this.#hugePages)).allocate(
      bytes,
      label,
    );
  }

  /**
   * Asks for huge pages for a large new array outside the heap. With small pages, the faults take longer than filling
   * it.
   */
  prepareToFill(array: ArrayBufferView): void {
    if (!this.#system || !this.#hugePages || array.byteLength < LEAST_HUGE_BYTES) return;
    const { buffer } = array;
    const skipped = PAGE_BYTES - (this.#system.addressOf(new Uint8Array(buffer, 0, 1)) % PAGE_BYTES);
    this.#hugePages.prefer(new Uint8Array(buffer, skipped, buffer.byteLength - 2 * PAGE_BYTES));
  }

  /** Copies bytes between the heap and ordinary memory. */
  copy(target: Uint8Array, source: Uint8Array): void {
    if (this.#system && source.length >= LEAST_NATIVE_COPY) this.#system.copy(target, source);
    else target.set(source);
  }

  /** Allocates whole pages for machine code, which `seal` then makes executable. */
  allocateCode(bytes: number): HeapBlock {
    return this.#take(this.#code, bytes, 'code');
  }

  /** Makes pages that hold code executable, and no longer writable. Returns whether the system allowed it. */
  seal(address: number, length: number): boolean {
    return this.#system?.protect(this.bytes(address, inPages(length)), 'execute') ?? false;
  }

  /** Maps `length` bytes of a file, if the system will, and gives their address and a function that frees them. */
  mapFile(
    { descriptor, offset }: { descriptor: number; offset: number },
    length: number,
  ): { address: number; dispose(): void } | undefined {
    const files = this.#system?.files;
    if (!files) return undefined;
    const skipped = offset % files.pageBytes;
    const size = inPages(skipped + length, files.pageBytes);
    // One page aligns the start. Another stays ordinary memory, for a load that runs past the end of the file.
    const block = this.allocate(size + 2 * files.pageBytes, 'mapped weights');
    const start = inPages(addressOf(block), files.pageBytes);
    const pages = this.bytes(start, size);
    const dispose = (): void => {
      if (!files.map(pages)) return;
      this.#hugePages?.prefer(pages);
      block.free();
    };
    if (files.map(pages, { descriptor, offset: offset - skipped })) return { address: start + skipped, dispose };
    dispose();
    return undefined;
  }

  /** Takes the whole pages among some mapped bytes out of resident memory. They come back when they are read. */
  forgetMapped({ byteOffset, length }: Uint8Array): void {
    const start = inPages(byteOffset);
    const size = Math.floor((byteOffset + length - start) / PAGE_BYTES) * PAGE_BYTES;
    if (size > 0) this.#system?.files?.evict(this.bytes(start, size));
  }

  /** Frees sealed pages. If the system will not make them writable again, they stay out of use. */
  freeSealed(block: HeapBlock): void {
    if (this.#system?.protect(this.bytes(addressOf(block), block.size), 'write')) block.free();
  }

  /** Grows or commits the heap up to `end`, and returns whether the system allowed that. */
  #raiseHighWater(end: number): boolean {
    if (end > this.buffer.byteLength) return this.#grow(end);
    if (end <= this.#highWater) return true;
    if (this.#system?.commitment?.commit(this.bytes(this.#highWater, end - this.#highWater)) === false) return false;
    this.#highWater = end;
    return true;
  }

  #grow(bytes: number): boolean {
    try {
      this.memory.grow(Math.ceil((bytes - this.buffer.byteLength) / WASM_PAGE));
    } catch {
      return false;
    }
    this.buffer = this.memory.buffer;
    this.words = new Uint32Array(this.buffer);
    this.doubles = new Float64Array(this.buffer);
    this.onGrown?.(bytes);
    return true;
  }

  #take(allocator: CachingAllocator<number>, bytes: number, label: string): HeapBlock {
    try {
      return allocator.allocate(bytes, label);
    } catch (cause) {
      if (!(cause instanceof HeddleError) || cause.code !== 'RESOURCE_EXHAUSTED') throw cause;
      if (reclaim() || this.evict?.()) return this.#take(allocator, bytes, label);
      throw new HeddleError('RESOURCE_EXHAUSTED', this.#explainFull(bytes, label), { cause });
    }
  }

  #explainFull(bytes: number, label: string): string {
    const inMiB = (count: number): string => `${Math.ceil(count / 2 ** 20)} MiB`;
    const { capacity } = this.#reservation;
    const limit = explainCapacity(capacity);
    return (
      `The tensor heap is full: it has no room for ${inMiB(bytes)} (${label}), with ${inMiB(this.#data.allocated)} ` +
      `of its ${inMiB(capacity)} in use. ${limit} ${explainUndisposed()}Call dispose() on tensors and release() on sessions ` +
      'that are no longer needed, or use smaller inputs.'
    );
  }
}

let heap: Heap | undefined;

/** This thread's heap, made on first use. */
export const getHeap = (): Heap => (heap ??= new Heap());

/** This thread's heap, if it has been made. */
export const existingHeap = (): Heap | undefined => heap;

export const ownsHeap = (memory: WebAssembly.Memory): boolean => heap?.memory === memory;
