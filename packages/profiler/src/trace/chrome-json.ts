/*
 * The Trace Event Format, as Perfetto and chrome://tracing read it. The phases used:
 *
 *   M     a name for the process or a thread       X     a slice on a thread's track; slices there must nest
 *   b, e  the ends of a slice that need not nest   s, f  the ends of an arrow, each bound to the X that encloses it
 *   C     a counter's value                        i     an instant
 */
import type { Activity } from '@heddle/hip-callbacks';
import { showStat } from '../memory/watch.js';
import type { TraceData } from './data.js';

type JsonEvent = Record<string, unknown>;

const { pid } = process;

/** Viewers take thread 0 for the kernel's idle task, and the thread whose id is the process's for the main one. */
const tidOf = (thread: Activity['thread']): number => pid + thread.id;

/** The text of the file, an event at a time. */
export function* chromeJson(trace: TraceData): Generator<string> {
  let separator = '{"traceEvents":[\n';
  for (const part of [names, slices, memoryCounters, runtimeCounters, losses]) {
    for (const event of part(trace)) {
      yield separator + wellFormed(JSON.stringify(event));
      separator = ',\n';
    }
  }
  yield `\n],"displayTimeUnit":"ns","otherData":${JSON.stringify({ dropped: trace.dropped })}}\n`;
}

/** Replaces lone surrogates, which strict parsers refuse. They are the only surrogates that `JSON.stringify` escapes. */
function wellFormed(json: string): string {
  if (!json.includes('\\ud')) return json;
  return json.replace(/\\(?:\\|ud[89a-f]..)/g, (escape) => (escape === '\\\\' ? escape : '\ufffd'));
}

function microseconds(trace: TraceData, time: number): number {
  return (time - trace.begin) / 1000;
}

function* names({ threads }: TraceData): Generator<JsonEvent> {
  yield { ph: 'M', name: 'process_name', pid, args: { name: 'node' } };
  for (const thread of threads) {
    const tid = tidOf(thread);
    yield { ph: 'M', name: 'thread_name', pid, tid, args: { name: thread.name } };
    yield { ph: 'M', name: 'thread_sort_index', pid, tid, args: { sort_index: thread.id } };
  }
}

function argsOf(event: Activity): JsonEvent {
  return {
    ...event.attributes,
    detail: event.detail,
    metadata: event.metadata,
    failed: event.failed || undefined,
    correlationId: event.correlationId,
    parentId: event.parentId || undefined,
    causeId: event.causeId || undefined,
    externalId: event.externalId,
  };
}

/** Returns a test of whether each event, taken in order of `begin`, nests within those that passed on its thread. */
function nestingTest(): (event: Activity) => boolean {
  const openEnds = new Map<number, number[]>();
  return ({ thread, begin, end }) => {
    let ends = openEnds.get(thread.id);
    if (!ends) openEnds.set(thread.id, (ends = [Infinity]));
    while (ends[ends.length - 1] <= begin) ends.pop();
    if (end > ends[ends.length - 1]) return false;
    ends.push(end);
    return true;
  };
}

/** For each event that caused others in the trace, their correlation ids, which also serve as the arrows' ids. */
function effectsByCause(events: readonly Activity[]): Map<number, number[]> {
  const effects = new Map<number, number[]>();
  for (const { causeId, correlationId } of events) {
    if (causeId === 0) continue;
    const known = effects.get(causeId);
    if (known) known.push(correlationId);
    else effects.set(causeId, [correlationId]);
  }
  return effects;
}

function* slices(trace: TraceData): Generator<JsonEvent> {
  const nests = nestingTest();
  const effects = effectsByCause(trace.events);
  const openArrows = new Set<number>();
  for (const event of trace.events) {
    const { correlationId: id, thread } = event;
    const cat = `${event.domain}.${event.op}`;
    const name = event.label || cat;
    const tid = tidOf(thread);
    const ts = microseconds(trace, event.begin);
    const args = argsOf(event);
    const caused = effects.get(id);
    const isEffect = openArrows.delete(id);

    // A viewer throws away a slice that overlaps another on its track, as scopes left open across an await do.
    if (!event.async && nests(event)) {
      yield { ph: 'X', name, cat, pid, tid, ts, dur: (event.end - event.begin) / 1000, args };
    } else {
      const id2 = { local: `0x${id.toString(16)}` };
      yield { ph: 'b', name, cat, pid, tid, ts, id2, args: { ...args, thread: thread.name } };
      yield { ph: 'e', name, cat, pid, tid, ts: microseconds(trace, event.end), id2 };
      // Arrows can hold on only to a thread's track, so they get an empty slice there.
      if (caused || isEffect) yield { ph: 'X', name, cat, pid, tid, ts, dur: 0, args: { correlationId: id } };
    }

    if (isEffect) yield { ph: 'f', name: 'cause', cat: 'flow', pid, tid, ts, id, bp: 'e' };
    for (const effect of caused ?? []) {
      openArrows.add(effect);
      yield { ph: 's', name: 'cause', cat: 'flow', pid, tid, ts, id: effect };
    }
  }
}

function* memoryCounters(trace: TraceData): Generator<JsonEvent> {
  for (const track of trace.memory) {
    const { samples } = track;
    const name = showStat(track);
    // Without a sample at the end, a viewer draws nothing after the last change.
    const last = { time: trace.end, bytes: samples[samples.length - 1].bytes };
    for (const { time, bytes } of [...samples, last]) {
      yield { ph: 'C', name, cat: 'memory', pid, ts: microseconds(trace, time), args: { bytes } };
    }
  }
}

function* runtimeCounters(trace: TraceData): Generator<JsonEvent> {
  for (const { name, unit, samples } of trace.counters ?? []) {
    for (const { time, value } of [...samples, { ...samples[samples.length - 1], time: trace.end }]) {
      const args = unit === 'bytes' ? { bytes: value } : { ms: value / 1e6 };
      yield { ph: 'C', name, cat: 'node', pid, ts: microseconds(trace, time), args };
    }
  }
}

function* losses(trace: TraceData): Generator<JsonEvent> {
  const { events, memoryChanges } = trace.dropped;
  if (events === 0 && memoryChanges === 0) return;
  const name = `Dropped ${events} events and ${memoryChanges} memory changes`;
  yield { ph: 'i', name, cat: 'profiler', pid, tid: pid, ts: microseconds(trace, trace.end), s: 'g' };
}
