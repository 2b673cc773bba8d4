import { inspect } from 'node:util';
import {
  type ActivityRecording,
  type AsyncContextHandle,
  enableAsyncContext,
  recordActivity,
} from '@heddle/hip-callbacks';
import { nowNs } from '@heddle/per-thread';
import { HeddleError, optionChecker } from '@heddle/types';
import { checkLevel, type Level, requestLevel } from './levels.js';
import { MemoryWatch } from './memory/watch.js';
import { CounterSampler } from './runtime/counters.js';
import { traceRuntime } from './runtime/tracing.js';
import { resolveSpans } from './span.js';
import { makeTrace, type Trace } from './trace/trace.js';

/** Settings of a profile. */
export interface ProfileOptions {
  /** The finest spans to take. 1 by default. */
  readonly level?: Level;
  /** How many events, and how many memory changes, to keep. Later ones count as dropped. 2,000,000 by default. */
  readonly limit?: number;
  /** Keeps each event's parent across `await` and into tasks, as `enableAsyncContext()` does. False by default. */
  readonly asyncContext?: boolean;
  /**
   * Also records what Node.js does on this thread: HTTP requests, Workers, child processes and garbage collection as
   * events of the domain `node`, and event-loop delay and the process's memory as counters. False by default.
   */
  readonly runtime?: boolean;
}

const DEFAULT_LIMIT = 2_000_000;

const checkOptions = optionChecker<ProfileOptions>('startProfile()', {
  level: true,
  limit: true,
  asyncContext: true,
  runtime: true,
});

/** A profile that is being taken. Disposing of it stops it. */
export interface Profile extends Disposable {
  /** Stops it and returns what it recorded. Stopping again gives the same trace. */
  stop(): Trace;
}

class OpenProfile implements Profile {
  readonly #begin = nowNs();
  readonly #level: Level;
  readonly #activity: ActivityRecording;
  readonly #memory: MemoryWatch;
  readonly #releaseLevel: () => void;
  readonly #asyncContext: AsyncContextHandle | undefined;
  readonly #counters: CounterSampler | undefined;
  readonly #stopRuntime: (() => void) | undefined;
  #trace: Trace | undefined;
  #failure: { error: unknown } | undefined;

  constructor({ level, limit, asyncContext, runtime }: Required<ProfileOptions>) {
    this.#level = level;
    this.#activity = recordActivity({ limit });
    try {
      this.#memory = new MemoryWatch(this.#begin, limit);
    } catch (error) {
      this.#activity[Symbol.dispose]();
      throw error;
    }
    this.#releaseLevel = requestLevel(level);
    this.#asyncContext = asyncContext ? enableAsyncContext() : undefined;
    this.#counters = runtime ? new CounterSampler(this.#begin) : undefined;
    this.#stopRuntime = runtime ? traceRuntime() : undefined;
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
    const counters = this.#counters?.stop(end);
    this.#releaseLevel();
    this.#asyncContext?.stop();
    this.#stopRuntime?.();
    const changes = memory.stop(end);
    const { records, dropped } = activity.stop();
    return makeTrace({
      begin: this.#begin,
      end,
      events: resolveSpans(records, this.#level).filter((event) => event.end <= end),
      memory: changes.tracks,
      ...(counters && { counters }),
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
  checkOptions(options);
  const { level = 1, limit = DEFAULT_LIMIT, asyncContext = false, runtime = false } = options;
  checkLevel(level);
  for (const [name, value] of Object.entries({ asyncContext, runtime })) {
    if (typeof value === 'boolean') continue;
    throw new HeddleError('INVALID_ARGUMENT', `The option ${name} must be true or false, not ${inspect(value)}.`);
  }
  return new OpenProfile({ level, limit, asyncContext, runtime });
}
