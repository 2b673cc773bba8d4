// Samples the delay of this thread's event loop, and the memory of the process.
import { nowNs } from '@heddle/per-thread';
import type { CounterSample, CounterTrack } from '../trace/data.js';

/** A stall shorter than this may fall between two samples. It is the resolution that Node's own monitor has by default. */
const SAMPLE_EVERY_MS = 10;
/** `process.memoryUsage()` reads a file and walks the heap's pages, so memory is sampled less often. */
const MEMORY_EVERY_NS = 50e6;
/** More than a screen has pixels, and little enough that a profile of days stays small. */
const MAX_SAMPLES = 16_384;

/** A track of bounded size. When it is full it halves its resolution, keeping the larger of each two values. */
class Series {
  #samples: CounterSample[] = [];
  #readingsPerSample = 1;
  #readings = 0;

  add(time: number, value: number): void {
    const samples = this.#samples;
    if (this.#readings++ % this.#readingsPerSample !== 0) {
      samples.push(merge(samples.pop()!, { time, value }));
      return;
    }
    if (samples.length === MAX_SAMPLES) {
      this.#samples = Array.from({ length: MAX_SAMPLES / 2 }, (_, i) => merge(samples[2 * i], samples[2 * i + 1]));
      this.#readingsPerSample *= 2;
    }
    this.#samples.push({ time, value });
  }

  get samples(): readonly CounterSample[] {
    return this.#samples;
  }
}

const merge = (a: CounterSample, b: CounterSample): CounterSample => ({
  time: a.time,
  value: Math.max(a.value, b.value),
});

const MEMORY_TRACKS = [
  ['rss', 'Resident memory'],
  ['heapUsed', 'JavaScript heap'],
  ['external', 'External memory'],
] as const;

/** Samples until it is stopped. Its timer does not keep the process alive. */
export class CounterSampler {
  readonly #delay = new Series();
  readonly #memory = MEMORY_TRACKS.map(([key, name]) => ({ key, name, series: new Series() }));
  readonly #timer = setInterval(() => this.#tick(), SAMPLE_EVERY_MS).unref();
  #lastTick: number;
  #lastMemory = 0;

  constructor(begin: number) {
    this.#lastTick = begin;
    this.#sampleMemory(begin);
  }

  /** Takes a last sample, so that a stall which lasts until `end` is seen too. */
  stop(end: number): CounterTrack[] {
    clearInterval(this.#timer);
    this.#sampleDelay(end);
    this.#sampleMemory(end);
    const tracks: CounterTrack[] = [
      { name: 'Event-loop delay', unit: 'nanoseconds', samples: this.#delay.samples },
      ...this.#memory.map(({ name, series }): CounterTrack => ({ name, unit: 'bytes', samples: series.samples })),
    ];
    return tracks.filter(({ samples }) => samples.length > 0);
  }

  #tick(): void {
    const now = nowNs();
    this.#sampleDelay(now);
    if (now - this.#lastMemory >= MEMORY_EVERY_NS) this.#sampleMemory(now);
  }

  /** The delay is how late the timer is. It is dated at the tick before, so that it is drawn over the stall itself. */
  #sampleDelay(now: number): void {
    this.#delay.add(this.#lastTick, Math.max(now - this.#lastTick - SAMPLE_EVERY_MS * 1e6, 0));
    this.#lastTick = now;
  }

  #sampleMemory(now: number): void {
    this.#lastMemory = now;
    try {
      const usage = process.memoryUsage();
      for (const { key, series } of this.#memory) series.add(now, usage[key]);
    } catch {
      // The call throws in a process that has run out of file descriptors. That must not end the profiled program.
    }
  }
}
