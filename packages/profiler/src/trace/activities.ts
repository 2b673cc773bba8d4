// What an event stands for. The profiler knows no domain by name: it goes by the names of ops, which any domain may use.
import type { Activity } from '@heddle/hip-callbacks';

/** The kinds of work among which a profile's time is divided. */
export type Work = 'kernel' | 'loading' | 'compiling' | 'starting';

const WORK_OF_OP = new Map<string, Work>([
  ['kernel', 'kernel'],
  ['interpreted', 'kernel'],
  ['load', 'loading'],
  ['build-graph', 'compiling'],
  ['compile', 'compiling'],
  ['codegen', 'compiling'],
  ['warm-up', 'starting'],
]);

/** The kind of work that an event is, if it is any. Whatever counts its arithmetic is a kernel. */
export const workOf = ({ op, attributes }: Activity): Work | undefined =>
  'flops' in attributes ? 'kernel' : WORK_OF_OP.get(op);

/** The correlation id of the event that led to this one: the one that asked for it, or else the one that it is inside. */
export const originIdOf = ({ causeId, parentId }: Activity): number => causeId || parentId;

/** How long at least one of the events was open. They must be in order of `begin`. */
export function wallNsOf(events: readonly Activity[]): number {
  let wallNs = 0;
  let coveredUntil = -Infinity;
  for (const { begin, end } of events) {
    if (end <= coveredUntil) continue;
    wallNs += end - Math.max(begin, coveredUntil);
    coveredUntil = end;
  }
  return wallNs;
}

/** Groups items by a key, and keeps their order. Node 20 has no `Map.groupBy`. */
export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
