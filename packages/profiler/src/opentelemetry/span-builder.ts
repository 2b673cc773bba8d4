/*
 * Makes OpenTelemetry spans of calls, after the fact and with the calls' own times.
 *
 * A call on this thread is heard when it begins, together with OpenTelemetry's active context. Its span starts at the
 * next batch, so its children need not wait for it to end. A call on another thread is known only from its record.
 */
import type { Activity, TimedCall } from '@heddle/hip-callbacks';
import { nowNs } from '@heddle/per-thread';
import { Lru } from '@heddle/types';
import type { Context, Span, SpanContext, TraceAPI, Tracer } from '@opentelemetry/api';
import { type WallClock, wallClock } from '../clock.js';
import { isBeginning, isEnding } from '../span.js';
import { spanAttributes, spanName } from './attributes.js';
import { ParentTable } from './parent-table.js';

/** `SpanStatusCode.ERROR`. Only types are imported from OpenTelemetry, which is an optional peer. */
const ERROR = 2;
/** How long a record waits for its parent's before it is exported without a parent. */
const MAX_WAIT_NS = 60e9;
/** Past this many unfinished calls the oldest is forgotten, since a call may never end. */
const MAX_OPEN = 100_000;

/** A call that began on this thread, and OpenTelemetry's context at that moment. */
export interface LocalCall {
  readonly call: TimedCall;
  readonly context: Context;
}

/** What a call passes on to its children. */
interface Parent {
  /** Its own span. A call that is not exported passes on its parent's. */
  readonly spanContext: SpanContext | undefined;
  /** The id of the OpenTelemetry span that was active when the call began. */
  readonly activeSpanId: string | undefined;
}

interface OpenCall {
  readonly head: TimedCall | Activity;
  readonly local: LocalCall | undefined;
  /** Unset while the call waits for its parent. A call that is not exported has no span. */
  started?: { readonly span: Span | undefined; readonly clock: WallClock };
  /** The record with the call's attributes. For `beginSpan()` it comes before the end. */
  record?: Activity;
  end?: number;
}

export class SpanBuilder {
  readonly #trace: TraceAPI;
  readonly #tracer: Tracer;
  readonly #root: Context;
  readonly #domains: ReadonlySet<string> | undefined;
  readonly #parents = new ParentTable<Parent>();
  readonly #open = new Lru<number, OpenCall>(MAX_OPEN, ({ head }) =>
    this.#parents.retire(head.correlationId, `${head.domain}.${head.op}`),
  );
  #clock = wallClock();
  #now = 0;

  constructor(trace: TraceAPI, tracer: Tracer, root: Context, domains: readonly string[] | undefined) {
    this.#trace = trace;
    this.#tracer = tracer;
    this.#root = root;
    this.#domains = domains && new Set(domains);
  }

  /** Takes the calls that have begun here and the records of all threads, since the last batch. */
  addBatch(begun: readonly LocalCall[], records: readonly Activity[]): void {
    this.#now = nowNs();
    if (begun.length + records.length > 0) this.#clock = wallClock();
    for (const local of begun) this.#begin(local.call, local);
    for (const record of records) if (!isEnding(record)) this.#addRecord(record);
    // `endSpan()` may run on another thread than `beginSpan()`, and so come earlier in the batch.
    for (const { causeId, end } of records.filter(isEnding)) this.#end(this.#open.get(causeId), end);
    this.#parents.expire(this.#now - MAX_WAIT_NS);
  }

  /** Exports the records that still wait for a parent. */
  finish(): void {
    this.#parents.expire(Infinity);
  }

  #addRecord(record: Activity): void {
    const open = this.#open.get(record.correlationId) ?? this.#begin(record, undefined);
    open.record = record;
    if (!isBeginning(record)) this.#end(open, record.end);
  }

  #begin(head: TimedCall | Activity, local: LocalCall | undefined): OpenCall {
    const open = this.#open.add(head.correlationId, { head, local });
    const parentId = head.causeId || head.parentId;
    const active = local && this.#trace.getSpanContext(local.context);
    // A call under an active span has a parent already, so it does not wait for one that may never be recorded.
    if (active && head.causeId === 0) this.#start(open, this.#parents.get(parentId), active);
    else
      this.#parents.afterParent(head.correlationId, parentId, this.#now, (parent) => this.#start(open, parent, active));
    return open;
  }

  #start(open: OpenCall, parent: Parent | undefined, active: SpanContext | undefined): void {
    const { head, local } = open;
    // An active span that was not active when the parent began was started inside the parent, and so is the nearer one.
    // A call with a cause comes out of a queue, where the active span is that of whoever drives the queue.
    const isActiveNearer = active && head.causeId === 0 && active.spanId !== parent?.activeSpanId;
    const above = isActiveNearer ? active : parent?.spanContext;
    let span: Span | undefined;
    if (this.#domains?.has(head.domain) ?? true) {
      const base = local?.context ?? this.#root;
      const context = above ? this.#trace.setSpanContext(base, above) : this.#trace.deleteSpan(base);
      span = this.#tracer.startSpan(spanName(head), { startTime: this.#clock(head.begin) }, context);
    }
    open.started = { span, clock: this.#clock };
    this.#parents.define(head.correlationId, {
      spanContext: span?.spanContext() ?? above,
      activeSpanId: active?.spanId,
    });
    this.#closeIfDone(open);
  }

  #end(open: OpenCall | undefined, end: number): void {
    if (!open) return;
    open.end = Math.min(open.end ?? end, end);
    this.#closeIfDone(open);
  }

  #closeIfDone({ head, local, started, record, end }: OpenCall): void {
    if (!started || !record || end === undefined) return;
    const { span, clock } = started;
    if (span?.isRecording()) {
      span.setAttributes(spanAttributes(record));
      if (record.failed) markFailed(span, local?.call.error, clock(end));
    }
    span?.end(clock(end));
    this.#open.drop(head.correlationId);
  }
}

/** A record says only that its call failed. The error itself is known for a call on this thread. */
function markFailed(span: Span, error: unknown, time: ReturnType<WallClock>): void {
  const exception = error instanceof Error || typeof error === 'string' ? error : undefined;
  if (exception !== undefined) span.recordException(exception, time);
  span.setStatus({ code: ERROR, message: exception instanceof Error ? exception.message : exception });
}
