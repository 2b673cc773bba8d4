// Ranks the kernels. The report's table and `trace.kernels()` both come from here, so they cannot disagree.
import type { Activity } from '@heddle/hip-callbacks';
import { groupBy } from './activities.js';
import { type Runs, typicalRuns } from './runs.js';
import { addUp, groupKey, type Total } from './totals.js';

/**
 * What the kernels of one domain, op and label cost in one run. It is the mean of their model's warm runs, or of all
 * its runs if none was warm. A kernel that several models have counts for one run of each. In a profile without runs,
 * it is the sum of all their events.
 */
export interface KernelTotal extends Pick<Total, 'domain' | 'op' | 'label' | 'details'> {
  /** The time in one run, in nanoseconds. */
  readonly ns: number;
  /** That time as a part of all the kernels' time, from 0 to 1. */
  readonly share: number;
  /** How many events one run has. */
  readonly calls: number;
  /** The attribute `flops` in one run, or 0. */
  readonly flops: number;
  /** The attribute `bytes` in one run, or 0. */
  readonly bytes: number;
}

/** Each kernel's total, with the events that it was made from. The slowest comes first. */
export function kernelsOf({ byName, kernels }: Runs): { total: KernelTotal; events: Activity[] }[] {
  // An event counts for one over the number of runs that its model is measured by.
  const divisors = new Map<Activity, number>();
  for (const runs of Array.from(byName.values(), typicalRuns)) {
    for (const run of runs) for (const kernel of run.kernels) divisors.set(kernel, runs.length);
  }
  const counted = byName.size > 0 ? kernels.filter((kernel) => divisors.has(kernel)) : kernels;
  const inOneRun = (events: readonly Activity[], valueOf: (event: Activity) => number): number => {
    let total = 0;
    // Dividing each sum, and not each term, keeps a whole number of calls whole.
    for (const [divisor, group] of groupBy(events, (event) => divisors.get(event) ?? 1))
      total += group.reduce((sum, event) => sum + valueOf(event), 0) / divisor;
    return total;
  };
  const timeOf = (events: readonly Activity[]): number => inOneRun(events, ({ begin, end }) => end - begin);
  const wholeNs = timeOf(counted);
  return Array.from(groupBy(counted, groupKey).values(), (events) => {
    const { domain, op, label, details } = addUp(events);
    const ns = timeOf(events);
    const calls = inOneRun(events, () => 1);
    const flops = inOneRun(events, ({ attributes }) => attributes.flops ?? 0);
    const bytes = inOneRun(events, ({ attributes }) => attributes.bytes ?? 0);
    return { total: { domain, op, label, details, ns, share: ns && ns / wholeNs, calls, flops, bytes }, events };
  }).sort((a, b) => b.total.ns - a.total.ns);
}
