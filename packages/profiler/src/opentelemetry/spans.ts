import { inspect } from 'node:util';
import { enableAsyncContext, Phase, recordActivity, subscribeToAll } from '@heddle/hip-callbacks';
import { HeddleError, optionChecker } from '@heddle/types';
import type { ContextAPI, TraceAPI, Tracer } from '@opentelemetry/api';
import { checkLevel, type Level, requestLevel } from '../levels.js';
import { type LocalCall, SpanBuilder } from './span-builder.js';

/** The two exports of `@opentelemetry/api` that are needed. The module itself will do. */
export interface OpenTelemetryApi {
  /** Tells which span is active when a call begins. */
  readonly context: ContextAPI;
  /** Gives the tracer, and links spans to their parents. */
  readonly trace: TraceAPI;
}

/** What to export as spans. */
export interface SpanExportOptions {
  /** Makes the spans. By default it is `trace.getTracer('heddle')`. */
  readonly tracer?: Tracer;
  /** The domains whose calls become spans, such as `span` or `tasking`. All by default. */
  readonly domains?: readonly string[];
  /** The finest spans to ask for. 1 by default. Finer ones are exported too while a profile asks for them. */
  readonly level?: Level;
}

/** Spans that are being exported. Disposing of this stops it. */
export interface SpanExport extends Disposable {
  /** Hands the calls that have ended to the tracer now, and not at the next tenth of a second. */
  flush(): void;
  /** Flushes and stops. Call it before shutting the SDK down. Stopping twice is harmless. */
  stop(): void;
}

/** Often enough that making a busy process's spans never holds its event loop for long. */
const EXPORT_EVERY_MS = 100;
/** A thread that is too busy for timers exports as it goes, since each waiting call keeps its arguments and result alive. */
const MAX_BEGUN = 4096;

const checkOptions = optionChecker<SpanExportOptions>('exportSpans()', { tracer: true, domains: true, level: true });

function check(isValid: boolean, expected: string, value: unknown): void {
  if (isValid) return;
  throw new HeddleError('INVALID_ARGUMENT', `exportSpans() needs ${expected}, not ${inspect(value, { depth: 0 })}.`);
}

function builderFor(api: OpenTelemetryApi, options: SpanExportOptions): SpanBuilder {
  const isApi = typeof api?.context?.active === 'function' && typeof api.trace?.getTracer === 'function';
  check(isApi, '{ context, trace } from @opentelemetry/api', api);
  check(typeof options === 'object' && options !== null, 'an object as its options', options);
  checkOptions(options);
  const { tracer = api.trace.getTracer('heddle'), domains } = options;
  check(typeof tracer?.startSpan === 'function', 'the result of getTracer() as its tracer', tracer);
  const areNames = Array.isArray(domains) && [...domains].every((domain) => typeof domain === 'string');
  check(domains === undefined || areNames, 'an array of names as its domains', domains);
  return new SpanBuilder(api.trace, tracer, api.context.active(), domains);
}

/** Returns a function that emits the first warning that it is given, and no later one. */
function warnOnce(code: string): (message: string) => void {
  let hasWarned = false;
  return (message) => {
    if (!hasWarned) process.emitWarning(message, { code });
    hasWarned = true;
  };
}

/**
 * Exports the spans and traced calls of every thread as OpenTelemetry spans. A call that begins on this thread nests
 * under the OpenTelemetry span that is active, and its tasks and their kernels nest under it. It enables async context.
 *
 * @example
 * import { context, trace } from '@opentelemetry/api';
 * const spans = exportSpans({ context, trace }, { domains: ['span', 'tasking'] });
 */
export function exportSpans(api: OpenTelemetryApi, options: SpanExportOptions = {}): SpanExport {
  const builder = builderFor(api, options);
  const { level = 1 } = options;
  checkLevel(level);
  const warnOfLoss = warnOnce('HEDDLE_SPANS_DROPPED');
  const warnOfFailure = warnOnce('HEDDLE_SPAN_EXPORT_FAILED');
  const begun: LocalCall[] = [];
  let state: 'idle' | 'flushing' | 'stopped' = 'idle';

  // Every domain is recorded, because a call that is not exported still links its children to their ancestors.
  const recording = recordActivity();
  const asyncContext = enableAsyncContext();
  const releaseLevel = requestLevel(level);
  const subscription = subscribeToAll((call) => {
    if (call.phase === Phase.ENTER) begun.push({ call, context: api.context.active() });
    else if (begun.length >= MAX_BEGUN) flush();
  });
  const timer = setInterval(flush, EXPORT_EVERY_MS).unref();

  function flush(): void {
    // A span processor may itself make traced calls.
    if (state !== 'idle') return;
    state = 'flushing';
    guarded(() => {
      // A call whose ENTER listeners are still running has no time yet, so the batch waits for the next flush.
      if (begun.some(({ call }) => Number.isNaN(call.begin))) return;
      const { records, dropped } = recording.take();
      if (dropped > 0)
        warnOfLoss(`${dropped} calls found no room, and became no spans. Later losses are not reported.`);
      builder.addBatch(begun.splice(0), records);
    });
    if (state === 'flushing') state = 'idle';
  }

  /** A throw from a timer would end the program. */
  function guarded(work: () => void): void {
    try {
      work();
    } catch (error) {
      warnOfFailure(`Some spans were not exported: ${inspect(error)}\nLater failures are not reported.`);
    }
  }

  function stop(): void {
    if (state === 'stopped') return;
    clearInterval(timer);
    subscription.stop();
    flush();
    state = 'stopped';
    guarded(() => builder.finish());
    recording[Symbol.dispose]();
    asyncContext.stop();
    releaseLevel();
  }

  return { flush, stop, [Symbol.dispose]: stop };
}
