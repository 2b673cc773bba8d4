import { inspect } from 'node:util';
import { type Activity, type CallInfo, defineDomain, type Metadata } from '@heddle/hip-callbacks';
import { nowNs } from '@heddle/per-thread';
import { HeddleError, optionChecker } from '@heddle/types';
import { checkLevel, isLevelEnabled, type Level } from './levels.js';

/** What a span may have besides its name. */
export interface SpanOptions {
  /** A profile takes the spans whose level is at most its own. 1 by default. */
  readonly level?: Level;
  /** Shown with the span, and copied as JSON. A function is called only if the span is being recorded. */
  readonly metadata?: Metadata | (() => Metadata);
}

/** A span that has begun. It is plain data, so it survives `postMessage`. */
export interface OpenSpan {
  /** Its correlation id, for `runWithCorrelationId()`. 0 if no profile wanted the span. */
  readonly id: number;
  /** The span's name. */
  readonly name: string;
  /** The span's level. */
  readonly level: Level;
  /** In nanoseconds on the clock of `nowNs()`. */
  readonly begin: number;
}

const checkOptions = optionChecker<SpanOptions>('A span', { level: true, metadata: true });

const LEVEL_OPS = ['level-1', 'level-2', 'level-3'] as const;
const spans = defineDomain('span', [...LEVEL_OPS, 'begin']);

/** Runs only for a span that is traced, so an idle span does not pay for checking its options. */
function describeSpan(name: string, _body: unknown, options: SpanOptions | undefined): CallInfo {
  checkOptions(options);
  return { label: name, metadata: options?.metadata };
}

/** One wrapped function for each level. */
const runAtLevel = LEVEL_OPS.map((op) =>
  spans.wrap(op, (_name: string, body: () => unknown, _options: SpanOptions | undefined) => body(), describeSpan),
);

function levelOf(name: string, options: SpanOptions | undefined): Level {
  if (typeof name !== 'string') {
    throw new HeddleError('INVALID_ARGUMENT', `A span's name must be a string, not ${inspect(name)}.`);
  }
  const level = options?.level ?? 1;
  checkLevel(level);
  return level;
}

/**
 * Runs `body` as a named span, and returns what it returns. If that is a promise, the span lasts until it settles.
 *
 * @example
 * const image = await span('decode', () => decode(file), { metadata: () => ({ file }) });
 */
export function span<T>(name: string, body: () => T, options?: SpanOptions): T {
  const level = levelOf(name, options);
  if (typeof body !== 'function') {
    throw new HeddleError('INVALID_ARGUMENT', `The span "${name}" needs a function to run, not ${inspect(body)}.`);
  }
  return isLevelEnabled(level) ? (runAtLevel[level - 1](name, body, options) as T) : body();
}

const UNRECORDED: OpenSpan = Object.freeze({ id: 0, name: '', level: 1, begin: 0 });

/** Begins a span that does not fit in one function. Give the result to `endSpan()`, on this thread or any other. */
export function beginSpan(name: string, options?: SpanOptions): OpenSpan {
  const level = levelOf(name, options);
  if (!isLevelEnabled(level) || !spans.isTraced('begin')) return UNRECORDED;
  checkOptions(options);
  // This is a scope and not a report, so that subscribers hear it while the caller's context is still active.
  const scope = spans.scope('begin', { label: name, metadata: options?.metadata, async: true });
  scope.end();
  return { id: scope.correlationId, name, level, begin: nowNs() };
}

/** Ends a span from `beginSpan()`. If it is ended twice, a profile takes the first end. */
export function endSpan(open: OpenSpan): void {
  if (typeof open?.id !== 'number' || typeof open.begin !== 'number') {
    throw new HeddleError('INVALID_ARGUMENT', `endSpan() needs the result of beginSpan(), not ${inspect(open)}.`);
  }
  // A thread that is not attached has a clock of its own, on which the beginning may still lie ahead.
  if (open.id === 0 || open.begin > nowNs()) return;
  spans.report(LEVEL_OPS[open.level - 1], { begin: open.begin, causeId: open.id, label: open.name });
}

/** Whether a record only marks where `beginSpan()` was called. The record of its `endSpan()` has the whole time. */
export function isBeginning({ domain, op }: Activity): boolean {
  return op === 'begin' && domain === spans.name;
}

/** Whether a record comes from `endSpan()`. Its `causeId` is the id of the beginning. */
export function isEnding({ domain, causeId }: Activity): boolean {
  return causeId !== 0 && domain === spans.name;
}

/** Leaves out the spans finer than `level`, and joins the two records of each span that `beginSpan()` began. */
export function resolveSpans(records: readonly Activity[], level: Level): Activity[] {
  const events: Activity[] = [];
  const beginnings = new Map<number, Activity>();
  const endings: Activity[] = [];
  for (const record of records) {
    if (record.domain !== spans.name) events.push(record);
    else if (isBeginning(record)) beginnings.set(record.correlationId, record);
    else if (record.opId < level) (isEnding(record) ? endings : events).push(record);
  }
  for (const { causeId, op, opId, end, thread } of endings.sort((a, b) => a.end - b.end)) {
    const beginning = beginnings.get(causeId);
    if (!beginning) continue;
    beginnings.delete(causeId);
    const metadata =
      thread.id === beginning.thread.id ? beginning.metadata : { endedOn: thread.name, ...beginning.metadata };
    events.push({ ...beginning, op, opId, end, metadata });
  }
  return events;
}
