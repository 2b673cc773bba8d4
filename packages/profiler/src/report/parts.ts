// Turns a trace into the parts that the report's page reads.
import type { Activity } from '@heddle/hip-callbacks';
import { showStat } from '../memory/watch.js';
import { groupBy, originIdOf } from '../trace/activities.js';
import type { TraceData } from '../trace/data.js';
import { kernelsOf } from '../trace/kernels.js';
import { type Runs, typicalRuns } from '../trace/runs.js';
import { addUp, groupKey } from '../trace/totals.js';
import { ASYNC, FAILED, type Finding, type Part, type Row } from './data.js';
import { findingsOf } from './findings.js';
import { showCount, showName } from './format.js';

const PART_LENGTH = 8192;
const LONGEST_NOTE = 1000;

function* inParts<T>(values: readonly T[]): Generator<T[]> {
  for (let at = 0; at < values.length; at += PART_LENGTH) yield values.slice(at, at + PART_LENGTH);
}

function noteOf({ detail, metadata }: Activity): string {
  const text = metadata ? [detail, JSON.stringify(metadata)].filter(Boolean).join(' ') : (detail ?? '');
  return text.slice(0, LONGEST_NOTE);
}

function warningsOf({ events, dropped }: TraceData): Finding[] {
  const warnings = [];
  if (dropped.events + dropped.memoryChanges > 0) {
    const lost = `${dropped.events} events and ${dropped.memoryChanges} memory changes`;
    warnings.push(`${lost} were dropped for lack of room, so totals and peaks may be too low.`);
  }
  if (events.length === 0)
    warnings.push('Nothing was recorded. Wrap work in span(), or trace an API with traceObject().');
  return warnings.map((text) => ({ text, isWarning: true }));
}

function rowOf(events: readonly Activity[], index: number): Row {
  const total = addUp(events);
  const durations = Float64Array.from(events, ({ begin, end }) => end - begin).sort();
  return {
    index,
    category: `${total.domain}.${total.op}`,
    name: showName(total),
    sources: total.details,
    count: total.count,
    failures: events.filter(({ failed }) => failed).length,
    ns: total.wallNs,
    meanNs: total.threadNs / total.count,
    p99Ns: durations[Math.ceil(0.99 * durations.length) - 1],
    flops: total.attributes.flops ?? 0,
    bytes: total.attributes.bytes ?? 0,
  };
}

function kernelRunsOf({ byName }: Runs): string | undefined {
  const runs = Array.from(byName.values(), typicalRuns).flat();
  if (runs.length === 0) return undefined;
  return showCount(runs.length, runs.some(({ isCold }) => isCold) ? 'run' : 'warm run');
}

/** The rows, the kernels, the events and their notes. */
function* eventParts({ begin, events, threads }: TraceData, runs: Runs): Generator<Part> {
  const groups = [...groupBy(events.keys(), (i) => groupKey(events[i])).values()];
  const rowAt = new Uint32Array(events.length);
  const rows = groups.map((positions, index) => {
    for (const i of positions) rowAt[i] = index;
    return rowOf(
      positions.map((i) => events[i]),
      index,
    );
  });
  for (const values of inParts(rows)) yield { kind: 'rows', values };

  const positionOf = new Map<number, number>();
  events.forEach(({ correlationId }, i) => positionOf.set(correlationId, i));
  const kernels = kernelsOf(runs).map(({ total: { ns, calls, flops, bytes }, events: own }) => {
    const index = rowAt[positionOf.get(own[0].correlationId) as number];
    return { ...rowOf(own, index), ns, count: calls, flops, bytes };
  });
  for (const values of inParts(kernels)) yield { kind: 'kernels', values };

  const threadAt = new Map(threads.map(({ id }, i) => [id, i]));
  const notes = new Map<string, number>();
  for (let first = 0; first < events.length; first += PART_LENGTH) {
    const values: number[] = [];
    for (let i = first; i < Math.min(first + PART_LENGTH, events.length); i++) {
      const event = events[i];
      const note = noteOf(event);
      if (!notes.has(note)) notes.set(note, notes.size);
      values.push(
        event.begin - begin,
        event.end - event.begin,
        rowAt[i],
        notes.get(note) as number,
        threadAt.get(event.thread.id) as number,
        i - (positionOf.get(originIdOf(event)) ?? positionOf.get(event.parentId) ?? i),
        (event.async ? ASYNC : 0) | (event.failed ? FAILED : 0),
      );
    }
    yield { kind: 'events', values };
  }
  for (const values of inParts([...notes.keys()])) yield { kind: 'notes', values };
}

function* memoryParts({ begin, memory }: TraceData): Generator<Part> {
  for (const track of memory) {
    yield {
      kind: 'stat',
      name: showStat(track),
      unit: 'bytes',
      peak: track.peak,
      peakTime: track.peakTime - begin,
      atPeak: track.atPeak,
    };
    for (const some of inParts(track.samples)) {
      yield { kind: 'samples', values: some.flatMap(({ time, bytes }) => [time - begin, bytes]) };
    }
  }
}

function* counterParts({ begin, counters = [] }: TraceData): Generator<Part> {
  for (const { name, unit, samples } of counters) {
    const peak = samples.reduce((highest, sample) => (sample.value > highest.value ? sample : highest));
    yield { kind: 'stat', name, unit, peak: peak.value, peakTime: peak.time - begin, atPeak: [] };
    for (const some of inParts(samples)) {
      yield { kind: 'samples', values: some.flatMap(({ time, value }) => [time - begin, value]) };
    }
  }
}

export function* partsOf(trace: TraceData, runs: Runs, subject: string | undefined): Generator<Part> {
  yield {
    kind: 'summary',
    duration: trace.end - trace.begin,
    events: trace.events.length,
    threads: trace.threads.map(({ name }) => name),
    subject,
    kernelRuns: kernelRunsOf(runs),
    findings: [...warningsOf(trace), ...findingsOf(trace, runs)],
  };
  yield* eventParts(trace, runs);
  yield* counterParts(trace);
  yield* memoryParts(trace);
}
