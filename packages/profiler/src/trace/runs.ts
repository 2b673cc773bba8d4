/*
 * Finds the runs of models and fused functions, and the kernels of each.
 *
 *   run (domain A, label m)   ------------------------------     a run, which is cold
 *   compile                    ---------
 *   run (domain B, label m)              -------    -------      parts of that run
 *   kernel                               --- ---    ---- --      its kernels
 *
 * Many APIs have an op named `run`. It counts here only if an event with its label is the parent of a kernel.
 */
import type { Activity } from '@heddle/hip-callbacks';
import { groupBy, originIdOf, workOf } from './activities.js';

export interface Run {
  readonly event: Activity;
  /** Whether loading, compiling or the start of workers went on during it, or it is the first since its model was loaded or compiled. */
  readonly isCold: boolean;
  readonly kernels: Activity[];
}

export interface Runs {
  /** The runs of each model or function, by its name. */
  readonly byName: ReadonlyMap<string | undefined, readonly Run[]>;
  /** Every kernel, whether or not it is in a run. */
  readonly kernels: readonly Activity[];
}

/** Leaves out each run that lies within a run of another domain. They have one label, and are in order of `begin`. */
function withoutParts(runs: readonly Activity[]): Activity[] {
  const latestEnds = new Map<string, number>();
  return runs.filter(({ domain, end }) => {
    for (const [other, latestEnd] of latestEnds) if (other !== domain && end <= latestEnd) return false;
    latestEnds.set(domain, Math.max(end, latestEnds.get(domain) ?? end));
    return true;
  });
}

/** Marks the cold ones among the runs of one label. Both lists are in order of `begin`. */
function markCold(runs: readonly Activity[], preparations: readonly Activity[]): Run[] {
  let next = 0;
  let preparedUntil = -Infinity;
  let ranUntil = -Infinity;
  return runs.map((event) => {
    let isFirst = false;
    for (; preparations[next]?.begin < event.begin; next++) {
      const { op, label, begin, end } = preparations[next];
      preparedUntil = Math.max(preparedUntil, end);
      // A compile that began inside an earlier run has made that run cold, and that run tried its code first.
      isFirst ||= label === event.label && (op === 'load' || (op === 'compile' && begin >= ranUntil));
    }
    ranUntil = Math.max(ranUntil, event.end);
    const isCold = isFirst || preparedUntil > event.begin || preparations[next]?.begin < event.end;
    return { event, isCold, kernels: [] };
  });
}

/** Gives a function that finds, among the runs that were open throughout an event, the one that ended first. */
function searchByTime(runs: readonly Run[]): (event: Activity) => Run | undefined {
  const sorted = runs.toSorted((a, b) => a.event.end - b.event.end);
  // The earliest beginning from each position on lets a search stop when no later run can match.
  const earliest = sorted.map(({ event }) => event.begin);
  for (let i = sorted.length - 2; i >= 0; i--) earliest[i] = Math.min(earliest[i], earliest[i + 1]);
  return ({ begin, end }) => {
    let low = 0;
    for (let high = sorted.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (sorted[middle].event.end >= end) high = middle;
      else low = middle + 1;
    }
    for (; earliest[low] <= begin; low++) if (sorted[low].event.begin <= begin) return sorted[low];
    return undefined;
  };
}

/** Ids are given by whoever reports an event, so a chain of them may be a circle. */
const LONGEST_CHAIN = 64;

/** The events must be in order of `begin`. */
export function findRuns(events: readonly Activity[]): Runs {
  const kernels = events.filter((event) => workOf(event) === 'kernel');
  if (kernels.length === 0) return { byName: new Map(), kernels };
  const others = events.filter((event) => workOf(event) !== 'kernel');
  const preparations = others.filter((event) => workOf(event) !== undefined);
  const byId = new Map(others.map((event) => [event.correlationId, event]));
  const parents = new Set(kernels.map(originIdOf));
  const candidates = groupBy(
    others.filter(({ op }) => op === 'run'),
    ({ label }) => label,
  );
  const byName = new Map<string | undefined, Run[]>();
  for (const [name, group] of candidates) {
    if (group.some(({ correlationId }) => parents.has(correlationId)))
      byName.set(name, markCold(withoutParts(group), preparations));
  }

  const runs = [...byName.values()].flat();
  const runOf = new Map(runs.map((run) => [run.event, run]));
  const searches = new Map(Array.from(byName, ([name, own]) => [name, searchByTime(own)]));
  const searchAll = searchByTime(runs);
  // Ids tell overlapping runs apart. Where the chain of them is broken, as by an `await`, the times decide.
  function ownerOf(kernel: Activity): Run | undefined {
    let part: Activity | undefined;
    let event = byId.get(originIdOf(kernel));
    for (let depth = 0; event && depth < LONGEST_CHAIN; depth++, event = byId.get(originIdOf(event))) {
      if (runOf.has(event)) return runOf.get(event);
      if (event.op === 'run' && byName.has(event.label)) part ??= event;
    }
    return part ? searches.get(part.label)?.(part) : searchAll(kernel);
  }
  for (const kernel of kernels) ownerOf(kernel)?.kernels.push(kernel);
  return { byName, kernels };
}

/** The runs of one model that show what it usually costs: the warm ones, or all if none is warm. */
export function typicalRuns(runs: readonly Run[]): readonly Run[] {
  const warm = runs.filter(({ isCold }) => !isCold);
  return warm.length > 0 ? warm : runs;
}
