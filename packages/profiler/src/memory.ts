import { type ChangeBatch, listenToChanges, type StatKey, type StatSample } from '@heddle/mem-stats';

/** A stat's total, in bytes, from a moment on. */
export interface MemorySample {
  /** In nanoseconds on the clock of `nowNs()`. */
  readonly time: number;
  readonly bytes: number;
}

/** One stat of `@heddle/mem-stats` over the course of a profile. */
export interface MemoryTrack extends StatKey {
  /** The most that it held during the profile, counting what it held at the start. */
  readonly peak: number;
  /** Its value at the start of the profile, and then after each change, by time. */
  readonly samples: readonly MemorySample[];
}

interface GrowingTrack extends MemoryTrack {
  peak: number;
  readonly samples: MemorySample[];
}

/** The log holds 65,536 changes for each thread, which is more than one can make in this time. */
const COLLECT_EVERY_MS = 5;

/** Follows every stat until it is stopped. */
export class MemoryWatch implements Disposable {
  readonly #listener = listenToChanges();
  readonly #tracks = new Map<string, GrowingTrack>();
  readonly #timer: NodeJS.Timeout;
  readonly #begin: number;
  #room: number;
  #dropped = 0;
  #failure: { error: unknown } | undefined;

  constructor(begin: number, limit: number) {
    this.#begin = begin;
    this.#room = limit;
    for (const stat of this.#listener.initial) if (stat.current !== 0) this.#trackOf(stat, stat.current);
    this.#timer = setInterval(() => this.#collect(), COLLECT_EVERY_MS).unref();
  }

  stop(end: number): { tracks: MemoryTrack[]; dropped: number } {
    clearInterval(this.#timer);
    if (this.#failure) throw this.#failure.error;
    this.#keep(this.#listener.stop(), end);
    const tracks = [...this.#tracks.values()];
    for (const { samples } of tracks) samples.sort((a, b) => a.time - b.time);
    return { tracks, dropped: this.#dropped };
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
    this.#listener[Symbol.dispose]();
  }

  #collect(): void {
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
      // An update may take its time before the profile begins, and be logged after.
      if (change.time < this.#begin || change.time > until) continue;
      const track = this.#trackOf(change, change.current - change.delta);
      track.peak = Math.max(track.peak, change.current);
      if (this.#room-- > 0) track.samples.push({ time: change.time, bytes: change.current });
      else this.#dropped++;
    }
  }

  #trackOf({ name, device }: StatSample, initial: number): GrowingTrack {
    const key = `${device} ${name}`;
    let track = this.#tracks.get(key);
    if (!track) {
      track = { name, device, peak: initial, samples: [{ time: this.#begin, bytes: initial }] };
      this.#tracks.set(key, track);
    }
    return track;
  }
}
