import type { Activity } from '@heddle/hip-callbacks';
import type { MemoryTrack } from '../memory/watch.js';

/** One reading of a counter. It holds until the next one. */
export interface CounterSample {
  /** In nanoseconds on the clock of `nowNs()`. */
  readonly time: number;
  /** In the track's unit. */
  readonly value: number;
}

/** A figure of the process that was sampled during a profile, such as event-loop delay or resident memory. */
export interface CounterTrack {
  /** What a viewer calls the track, such as `Event-loop delay`. */
  readonly name: string;
  /** What the values count. */
  readonly unit: 'bytes' | 'nanoseconds';
  /** At least one, in order of time. */
  readonly samples: readonly CounterSample[];
}

/** What a profile recorded. All times are nanoseconds on the clock of `nowNs()` from `@heddle/per-thread`. */
export interface TraceData {
  /** When the profile started. */
  readonly begin: number;
  /** When it stopped. */
  readonly end: number;
  /** The calls and spans that began and ended within it, by `begin`. Spans are in the domain `span`. */
  readonly events: readonly Activity[];
  /** The threads that have an event, by id. */
  readonly threads: readonly Activity['thread'][];
  /** The stats that held anything or changed. */
  readonly memory: readonly MemoryTrack[];
  /** Event-loop delay and the process's memory. Only a profile with the option `runtime` has them. */
  readonly counters?: readonly CounterTrack[];
  /** What was lost for lack of room. Unless both are 0, totals and peaks may be too low. */
  readonly dropped: { readonly events: number; readonly memoryChanges: number };
}
