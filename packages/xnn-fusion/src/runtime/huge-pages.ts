// Chooses between huge and small pages for the heap. A huge page is usually the cheapest way to get fresh memory: one
// fault in place of 512. But a virtual machine may hand its free huge pages back to its host, and a fragmented system
// must first compact one. On Firecracker, 2 MiB then took 4 ms as one page and 0.9 ms as small ones, against 0.06 ms at
// best. So some faults are timed as the heap grows, and while they are slow it takes small pages.
import type { System } from './system/system.js';

export const HUGE_PAGE_BYTES = 2 * 2 ** 20;
/**
 * A huge page whose fault takes longer than this is no better than small pages, which take about this long for 2 MiB.
 */
const SLOW_FAULT_MS = 1;
/**
 * It gives huge pages up after this many slow faults in a row. A single one may only mean that the thread was
 * preempted.
 */
const SLOW_FAULTS_IN_A_ROW = 2;
/** One fault is timed for each growth of this much. */
const SAMPLE_BYTES = 8 * 2 ** 20;
/**
 * After this long, huge pages are asked for again, since they also make kernels a few percent faster. Linux then merges
 * the small pages in the background.
 */
const RETRY_MS = 10_000;

export class HugePages {
  readonly #advise: NonNullable<System['adviseHugePages']>;
  readonly #pages: Uint8Array;
  /** The address in the heap of the next huge page to be timed. No block has reached it yet. */
  #nextSample: number;
  #slowFaults = 0;

  /** @param pages The part of the heap that blocks are taken from, which starts at `systemAddress` in the process. */
  constructor(advise: NonNullable<System['adviseHugePages']>, pages: Uint8Array, systemAddress: number) {
    this.#advise = advise;
    this.#pages = pages;
    this.#nextSample = pages.byteOffset + HUGE_PAGE_BYTES - (systemAddress % HUGE_PAGE_BYTES);
    advise(pages, true);
  }

  get #areSlow(): boolean {
    return this.#slowFaults >= SLOW_FAULTS_IN_A_ROW;
  }

  /** Asks for huge pages for some memory that is about to be filled, unless they are slow to come by. */
  prefer(pages: Uint8Array): void {
    if (!this.#areSlow) this.#advise(pages, true);
  }

  /** Called with each new block of the heap, before anything is written to it. */
  onBlock(start: number, end: number): void {
    if (this.#nextSample >= end) return;
    this.#skipTo(start);
    if (this.#nextSample >= end) return;
    const until = this.#nextSample + SAMPLE_BYTES;
    while (!this.#areSlow && this.#nextSample < end && this.#isNextFaultSlow()) this.#nextSample += HUGE_PAGE_BYTES;
    this.#skipTo(this.#slowFaults > 0 ? end : Math.max(end, until));
  }

  #skipTo(address: number): void {
    this.#nextSample += Math.max(0, Math.ceil((address - this.#nextSample) / HUGE_PAGE_BYTES)) * HUGE_PAGE_BYTES;
  }

  #isNextFaultSlow(): boolean {
    const start = performance.now();
    this.#pages[this.#nextSample - this.#pages.byteOffset] = 0;
    this.#slowFaults = performance.now() - start > SLOW_FAULT_MS ? this.#slowFaults + 1 : 0;
    if (this.#areSlow) {
      this.#advise(this.#pages, false);
      setTimeout(() => this.#retry(), RETRY_MS).unref();
    }
    return this.#slowFaults > 0;
  }

  #retry(): void {
    this.#slowFaults = 0;
    this.#advise(this.#pages, true);
  }
}
