import { type ChangeBatch, listenToChanges, type StatChange, type StatKey } from '@heddle/mem-stats';
import { Holdings, type LabelledMemory } from './holdings.js';

/** A stat's total, in bytes, from a moment on. */
export interface MemorySample {
  /** In nanoseconds on the clock of `nowNs()`. */
  readonly time: number;
  /** The total over all threads. */
  readonly bytes: number;
}

/** One stat of `@heddle/mem-stats` over the course of a profile. */
export interface MemoryTrack extends StatKey {
  /** The most that it held during the profile, counting what it held at the start. */
  readonly peak: number;
  /** When it first held that much. */
  readonly peakTime: number;
  /** What was alive then, largest first. */
  readonly atPeak: readonly LabelledMemory[];
  /** Its value at the start of the profile, and then after each change, by time. */
  readonly samples: readonly MemorySample[];
}

export const showStat = ({ name, device }: StatKey): string =>
  `${name} (${device === undefined ? 'host' : `device ${device}`})`;

class GrowingTrack {
  readonly samples: MemorySample[];
  readonly holdings = new Holdings();
  readonly #key: StatKey;
  #peak: MemorySample;
  /** Listed only once the total falls, so that a steady rise costs nothing. */
  #atPeak: LabelledMemory[] | undefined;

  constructor({ name, device }: StatKey, first: MemorySample) {
    this.#key = { name, device };
    this.#peak = first;
    this.samples = [first];
  }

  apply(change: StatChange): void {
    const { time, current } = change;
    if (current > this.#peak.bytes) {
      this.#peak = { time, bytes: current };
      this.#atPeak = undefined;
    } else {
      this.#atPeak ??= this.holdings.list(this.#peak.bytes);
    }
    this.holdings.apply(change);
  }

  finish(): MemoryTrack {
    const { time: peakTime, bytes: peak } = this.#peak;
    const samples = this.samples.sort((a, b) => a.time - b.time);
    return { ...this.#key, peak, peakTime, atPeak: this.#atPeak ?? this.holdings.list(peak), samples };
  }
}

/** The log holds 65,536 changes for each thread, which is more than an allocator makes in this time. */
const COLLECT_EVERY_MS = 10;
/** The timer leaves fewer changes than this for later, because collecting takes CPU time from the program. */
const WORTH_COLLECTING = 2048;

/** Follows every stat until it is stopped. */
export class MemoryWatch implements Disposable {
  readonly #listener = listenToChanges();
  readonly #tracks = new Map<string, GrowingTrack>();
  readonly #timer: NodeJS.Timeout;
  readonly #begin: number;
  #samplesLeft: number;
  #dropped = 0;
  #failure: { error: unknown } | undefined;

  constructor(begin: number, limit: number) {
    this.#begin = begin;
    this.#samplesLeft = limit;
    const { initial, holdings } = this.#listener;
    for (const stat of initial) if (stat.current !== 0) this.#trackOf(stat, stat.current);
    for (const held of holdings) this.#trackOf(held, 0).holdings.add(held.label, held.bytes, held.blocks);
    this.#timer = setInterval(() => this.#collect(), COLLECT_EVERY_MS).unref();
  }

  stop(end: number): { tracks: MemoryTrack[]; dropped: number } {
    clearInterval(this.#timer);
    if (this.#failure) throw this.#failure.error;
    this.#keep(this.#listener.stop(), end);
    return { tracks: Array.from(this.#tracks.values(), (track) => track.finish()), dropped: this.#dropped };
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
    this.#listener[Symbol.dispose]();
  }

  #collect(): void {
    if (this.#listener.unread < WORTH_COLLECTING) return;
    try {
      this.#keep(this.#listener.drain(), Infinity);
    } catch (error) {
      // Thrown from a timer, it would end the program under study.
      this.#failure = { error };
      this[Symbol.dispose]();
    }
  }

  #keep({ changes, dropped }: ChangeBatch, until: number): void {
    this.#dropped += dropped;
    for (const change of changes) {
      // An update may read the clock just before the profile begins, and be logged just after.
      if (change.time < this.#begin || change.time > until) continue;
      const track = this.#trackOf(change, change.current - change.delta);
      track.apply(change);
      if (this.#samplesLeft-- > 0) track.samples.push({ time: change.time, bytes: change.current });
      else this.#dropped++;
    }
  }

  #trackOf(stat: StatKey, initial: number): GrowingTrack {
    const key = showStat(stat);
    let track = this.#tracks.get(key);
    if (!track) this.#tracks.set(key, (track = new GrowingTrack(stat, { time: this.#begin, bytes: initial })));
    return track;
  }
}
