// What the report's page is given. Each part is one element of JSON, so that no giant string is made. Times are
// nanoseconds from the start of the profile.

export interface Finding {
  /** Names in it stand between backticks. */
  readonly text: string;
  /** Whether it tells of something that should be put right. */
  readonly isWarning?: boolean;
  /** The parts of a whole, to be drawn as a bar. */
  readonly shares?: readonly { readonly name: string; readonly ns: number }[];
}

/** What the events of one domain, op and label add up to. */
export interface Row {
  /** The position of the events' row among the `rows`. A row of the `kernels` has the same as its twin there. */
  readonly index: number;
  readonly category: string;
  readonly name: string;
  readonly sources: readonly string[];
  readonly count: number;
  readonly failures: number;
  /** How long at least one event was open. For a kernel this, like `count`, `flops` and `bytes`, is for one run. */
  readonly ns: number;
  readonly meanNs: number;
  readonly p99Ns: number;
  readonly flops: number;
  readonly bytes: number;
}

/** A figure that changes over time: a memory stat, or a counter such as event-loop delay. */
export interface Stat {
  readonly name: string;
  readonly unit: 'bytes' | 'nanoseconds';
  readonly peak: number;
  readonly peakTime: number;
  readonly atPeak: readonly { readonly label?: string; readonly bytes: number; readonly blocks: number }[];
}

/** The numbers that stand for one event, in order. */
export const EVENT_FIELDS = [
  'begin',
  'duration',
  /** Positions among the `rows`, the `notes` and the `threads`. */
  'row',
  'note',
  'thread',
  /** How many events before this one is the event that led to it. It is 0 if the profile has none. */
  'originOffset',
  'flags',
] as const;

/** The flag of an event that left its thread free to do other work. */
export const ASYNC = 1;
export const FAILED = 2;

/** A part with a `values` list continues the last part of its kind, or for `samples`, the last stat. */
export type Part =
  | {
      readonly kind: 'summary';
      readonly duration: number;
      readonly events: number;
      readonly threads: readonly string[];
      /** The models, targets and runs, if the title does not give them. */
      readonly subject?: string;
      /** Which runs the kernels' times come from. It is undefined if the profile has no runs. */
      readonly kernelRuns?: string;
      readonly findings: readonly Finding[];
    }
  | { readonly kind: 'rows' | 'kernels'; readonly values: readonly Row[] }
  /** What an event says about itself besides its name. */
  | { readonly kind: 'notes'; readonly values: readonly string[] }
  /** The `EVENT_FIELDS` of each event, in order of `begin`. */
  | { readonly kind: 'events'; readonly values: readonly number[] }
  | ({ readonly kind: 'stat' } & Stat)
  /** The time and value of each sample of the last stat, in turn. */
  | { readonly kind: 'samples'; readonly values: readonly number[] };
