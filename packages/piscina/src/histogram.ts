import type { Histogram } from 'node:perf_hooks';
import type { Timing } from './protocol.js';

const PERCENTILES = [
  '0_001',
  '0_01',
  '0_1',
  '1',
  '2_5',
  '10',
  '25',
  '50',
  '75',
  '90',
  '97_5',
  '99',
  '99_9',
  '99_99',
  '99_999',
] as const;

/** Times in milliseconds. `p97_5` is the 97.5th percentile. */
export type HistogramSummary = Record<
  'average' | 'mean' | 'stddev' | 'min' | 'max' | `p${(typeof PERCENTILES)[number]}`,
  number
>;

/** How long a pool's tasks have waited and run. Without `recordTiming`, both summaries are `undefined`. */
export interface PiscinaHistogram {
  readonly runTime: HistogramSummary;
  readonly waitTime: HistogramSummary;
  resetRunTime(): void;
  resetWaitTime(): void;
}

/** Sums up a histogram of microseconds. */
export function summarize(histogram: Histogram): HistogramSummary {
  const { mean, stddev, min, max } = histogram;
  const micros = [
    ...Object.entries({ average: mean, mean, stddev, min, max }),
    ...PERCENTILES.map((key) => [`p${key}`, histogram.percentile(Number(key.replace('_', '.')))] as const),
  ];
  return Object.fromEntries(micros.map(([key, value]) => [key, value / 1000])) as HistogramSummary;
}

/** The live view that `pool.histogram` gives. */
export function histogramView(timing: Timing | undefined): PiscinaHistogram {
  return {
    get runTime() {
      return (timing && summarize(timing.runTime)) as HistogramSummary;
    },
    get waitTime() {
      return (timing && summarize(timing.waitTime)) as HistogramSummary;
    },
    resetRunTime: () => timing?.runTime.reset(),
    resetWaitTime: () => timing?.waitTime.reset(),
  };
}
