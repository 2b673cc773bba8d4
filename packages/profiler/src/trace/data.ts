import type { Activity } from '@heddle/hip-callbacks';
import type { MemoryTrack } from '../memory/watch.js';

/** What a profile heard. All times are nanoseconds on the clock of `nowNs()` from `@heddle/per-thread`. */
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
  /** What was lost for lack of room. Unless both are 0, totals and peaks may be too low. */
  readonly dropped: { readonly events: number; readonly memoryChanges: number };
}
