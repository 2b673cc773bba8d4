import type { Activity } from '@heddle/hip-callbacks';
import { showStat } from '../memory/watch.js';
import type { TraceData } from '../trace/data.js';
import { groupKey, totalsOf } from '../trace/totals.js';
import type { Part } from './data.js';

const PART_LENGTH = 8192;
/** A server's thousand open requests would make a thread's track a thousand lanes high. */
const MOST_LANES = { nested: 32, async: 12 };
const LONGEST_NOTE = 300;

function* inParts<T>(values: readonly T[]): Generator<T[]> {
  for (let at = 0; at < values.length; at += PART_LENGTH) yield values.slice(at, at + PART_LENGTH);
}

/** Puts each event in the first lane that is free, which for calls that nest is their depth. */
function fillLanes(events: readonly Activity[], most: number): Activity[][] {
  const lanes: Activity[][] = [];
  for (const event of events) {
    const free = lanes.find((lane) => lane[lane.length - 1].end <= event.begin);
    if (free) free.push(event);
    else if (lanes.length < most) lanes.push([event]);
  }
  return lanes;
}

/** Each thread's lanes: first its stack of calls, and then what crossed an `await`. */
function lanesByThread({ threads, events }: TraceData): Activity[][][] {
  const own = new Map(threads.map(({ id }) => [id, { nested: [] as Activity[], async: [] as Activity[] }]));
  for (const event of events) own.get(event.thread.id)?.[event.async ? 'async' : 'nested'].push(event);
  return Array.from(own.values(), ({ nested, async }) => [
    ...fillLanes(nested, MOST_LANES.nested),
    ...fillLanes(async, MOST_LANES.async),
  ]);
}

function noteOf({ failed, detail, metadata }: Activity): string {
  if (!failed && !metadata) return detail?.slice(0, LONGEST_NOTE) ?? '';
  return [failed && 'Failed.', detail, metadata && JSON.stringify(metadata)]
    .filter(Boolean)
    .join(' ')
    .slice(0, LONGEST_NOTE);
}

function warningsOf({ events, dropped }: TraceData, drawn: number): string[] {
  const warnings = [];
  if (dropped.events + dropped.memoryChanges > 0) {
    const lost = `${dropped.events} events and ${dropped.memoryChanges} memory changes`;
    warnings.push(`${lost} were dropped for lack of room, so totals and peaks may be too low.`);
  }
  if (drawn < events.length) {
    warnings.push(`${events.length - drawn} events overlap too many others to be drawn. The table counts them.`);
  }
  if (events.length === 0)
    warnings.push('Nothing was recorded. Wrap work in span(), or trace an API with traceObject().');
  return warnings;
}

export function* partsOf(trace: TraceData): Generator<Part> {
  const { begin, events } = trace;
  const lanes = lanesByThread(trace);
  const drawn = lanes.flat().reduce((sum, lane) => sum + lane.length, 0);
  yield { kind: 'summary', duration: trace.end - begin, events: events.length, warnings: warningsOf(trace, drawn) };

  const totals = totalsOf(events, {});
  const rows = totals.map(({ domain, op, label, details, count, wallNs, attributes: { flops = 0, bytes = 0 } }) => {
    const category = `${domain}.${op}`;
    return { category, name: label || category, sources: details, count, ns: wallNs, flops, bytes };
  });
  for (const values of inParts(rows)) yield { kind: 'rows', values };

  const rowOf = new Map(totals.map((total, i) => [groupKey(total), i]));
  const notes = new Map<string, number>();
  const numbersOf = (event: Activity): number[] => {
    const note = noteOf(event);
    if (!notes.has(note)) notes.set(note, notes.size);
    return [event.begin - begin, event.end - begin, rowOf.get(groupKey(event)) as number, notes.get(note) as number];
  };
  for (const [i, { name }] of trace.threads.entries()) {
    yield { kind: 'thread', name };
    for (const [index, lane] of lanes[i].entries()) {
      for (const some of inParts(lane)) yield { kind: 'lane', index, values: some.flatMap(numbersOf) };
    }
  }
  for (const values of inParts([...notes.keys()])) yield { kind: 'notes', values };

  for (const track of trace.memory) {
    yield {
      kind: 'stat',
      name: showStat(track),
      peak: track.peak,
      peakTime: track.peakTime - begin,
      atPeak: track.atPeak,
    };
    for (const some of inParts(track.samples)) {
      yield { kind: 'samples', values: some.flatMap(({ time, bytes }) => [time - begin, bytes]) };
    }
  }
}
