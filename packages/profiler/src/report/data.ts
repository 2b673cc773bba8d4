// What the report's page is given. Each part is one element of JSON, so that no giant string is made. Times are
// nanoseconds from the start of the profile.

/** What the events of one domain, op and label add up to. */
export interface Row {
  readonly category: string;
  readonly name: string;
  readonly sources: readonly string[];
  readonly count: number;
  readonly ns: number;
  readonly flops: number;
  readonly bytes: number;
}

export interface Stat {
  readonly name: string;
  readonly peak: number;
  readonly peakTime: number;
  readonly atPeak: readonly { readonly label?: string; readonly bytes: number; readonly blocks: number }[];
}

/** A part with a `values` list continues the last part for the same lane or stat. */
export type Part =
  | {
      readonly kind: 'summary';
      readonly duration: number;
      readonly events: number;
      readonly warnings: readonly string[];
    }
  | { readonly kind: 'rows'; readonly values: readonly Row[] }
  /** What a tooltip adds to a row's name. */
  | { readonly kind: 'notes'; readonly values: readonly string[] }
  | { readonly kind: 'thread'; readonly name: string }
  /** Events of the last thread that do not overlap: the begin, end, row and note of each, in turn. */
  | { readonly kind: 'lane'; readonly index: number; readonly values: readonly number[] }
  | ({ readonly kind: 'stat' } & Stat)
  /** The time and bytes of each sample of the last stat, in turn. */
  | { readonly kind: 'samples'; readonly values: readonly number[] };
