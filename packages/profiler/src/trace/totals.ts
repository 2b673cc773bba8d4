import type { Activity } from '@heddle/hip-callbacks';
import { groupBy, wallNsOf } from './activities.js';

/** What the events of one domain, op and label add up to. */
export interface Total {
  /** The events' domain. */
  readonly domain: string;
  /** Their op. */
  readonly op: string;
  /** Their label, or undefined for those without one. */
  readonly label: string | undefined;
  /** The events' distinct details, in the order in which they first began. */
  readonly details: readonly string[];
  /** How many events there were. Work that was split over threads counts once for each part. */
  readonly count: number;
  /** How many threads they ran on. */
  readonly threads: number;
  /** How long at least one of them was open, on any thread: what the work cost whoever waited for it. */
  readonly wallNs: number;
  /** The sum of their durations. */
  readonly threadNs: number;
  /** The sum of each attribute. */
  readonly attributes: Readonly<Record<string, number>>;
}

/** Which events to add up. What is left out matches everything. */
export interface TotalsFilter {
  /** Only the events of this domain. */
  readonly domain?: string;
  /** Only those of an op with this name. */
  readonly op?: string;
}

export const groupKey = ({ domain, op, label }: Pick<Total, 'domain' | 'op' | 'label'>): string =>
  JSON.stringify([domain, op, label]);

/** Groups events, which must be in order of `begin`. The longest wall time comes first. */
export function totalsOf(events: readonly Activity[], { domain, op }: TotalsFilter): Total[] {
  const wanted = events.filter((event) => (domain ?? event.domain) === event.domain && (op ?? event.op) === event.op);
  return Array.from(groupBy(wanted, groupKey).values(), addUp).sort((a, b) => b.wallNs - a.wallNs);
}

/** Adds up the events of one group, which must be in order of `begin`. */
export function addUp(events: readonly Activity[]): Total {
  const details = new Set<string>();
  const threads = new Set<number>();
  const sums = new Map<string, number>();
  let threadNs = 0;
  for (const { begin, end, detail, thread, attributes } of events) {
    threadNs += end - begin;
    threads.add(thread.id);
    if (detail !== undefined) details.add(detail);
    for (const [name, value] of Object.entries(attributes)) sums.set(name, (sums.get(name) ?? 0) + value);
  }
  const { domain, op, label } = events[0];
  return {
    domain,
    op,
    label,
    details: [...details],
    count: events.length,
    threads: threads.size,
    wallNs: wallNsOf(events),
    threadNs,
    attributes: Object.fromEntries(sums),
  };
}
