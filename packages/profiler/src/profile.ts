import { inspect } from 'node:util';
import { type ActivityRecording, recordActivity } from '@heddle/hip-callbacks';
import { nowNs } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { checkLevel, type Level, want } from './levels.js';
import { MemoryWatch } from './memory/watch.js';
import { resolveSpans } from './span.js';
import { makeTrace, type Trace } from './trace/trace.js';

/** Settings of a profile. */
export interface ProfileOptions {
  /** The finest spans to take. 1 by default. */
  readonly level?: Level;
  /** How many events, and how many memory changes, to keep. Later ones count as dropped. 2,000,000 by default. */
  readonly limit?: number;
}

/** A profile that is being taken. Disposing of it stops it. */
export interface Profile extends Disposable {
  /** Stops it and returns what it heard. Stopping again gives the same trace. */
  stop(): Trace;
}

class OpenProfile implements Profile {
  readonly #begin = nowNs();
  readonly #level: Level;
  readonly #activity: ActivityRecording;
  readonly #memory: MemoryWatch;
  readonly #releaseLevel: () => void;
  #trace: Trace | undefined;
  #failure: { error: unknown } | undefined;

  constructor(level: Level, limit: number) {
    this.#level = level;
    this.#activity = recordActivity({ limit });
    try {
      this.#memory = new MemoryWatch(this.#begin, limit);
    } catch (error) {
      this.#activity[Symbol.dispose]();
      throw error;
    }
    this.#releaseLevel = want(level);
  }

  stop(): Trace {
    if (this.#failure) throw this.#failure.error;
    try {
      return (this.#trace ??= this.#finish());
    } catch (error) {
      this.#failure = { error };
      throw error;
    }
  }

  [Symbol.dispose](): void {
    if (!this.#failure) this.stop();
  }

  #finish(): Trace {
    using activity = this.#activity;
    using memory = this.#memory;
    const end = nowNs();
    this.#releaseLevel();
    const changes = memory.stop(end);
    const { records, dropped } = activity.stop();
    return makeTrace({
      begin: this.#begin,
      end,
      events: resolveSpans(records, this.#level).filter((event) => event.end <= end),
      memory: changes.tracks,
      dropped: { events: dropped, memoryChanges: changes.dropped },
    });
  }
}

/**
 * Starts listening to spans, to every `@heddle/hip-callbacks` domain and to every `@heddle/mem-stats` stat, on all
 * threads. Profiles may overlap, and an open one does not keep the process alive.
 *
 * @example
 * const profile = startProfile();
 * await span('decode', () => decode(file));
 * await profile.stop().writeJson('trace.json');
 */
export function startProfile(options: ProfileOptions = {}): Profile {
  if (typeof options !== 'object' || options === null) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `startProfile() takes options, such as { level: 2 }, not ${inspect(options)}.`,
    );
  }
  const { level = 1, limit = 2_000_000 } = options;
  checkLevel(level);
  return new OpenProfile(level, limit);
}
