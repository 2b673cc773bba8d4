import { setImmediate } from 'node:timers/promises';
import { isAsyncContextEnabled, runWithCorrelationId } from '@heddle/hip-callbacks';
import { nowNs } from '@heddle/per-thread';
import { beginSpan, endSpan, span, startProfile } from '@heddle/profiler';
import { exportSpans } from '@heddle/profiler/opentelemetry';
import { ThreadPool } from '@heddle/tasking';
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { jobs, refusal, startWorker } from './helpers.js';

const exporter = new InMemorySpanExporter();
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
const api = { context, trace };
afterEach(() => exporter.reset());

const pool = new ThreadPool({ size: 1, name: 'export' });
const work = await pool.load(new URL('./fixtures/steps.js', import.meta.url));
afterAll(() => pool.close());

/** Runs `body` under an active span of OpenTelemetry's own. */
const active = (name, body) =>
  trace.getTracer('app').startActiveSpan(name, (own) => Promise.resolve(body()).finally(() => own.end()));

const exported = (name) => exporter.getFinishedSpans().find((each) => each.name === name);

/** The names from the root of a trace down to this span. */
function pathTo(name) {
  const byId = new Map(exporter.getFinishedSpans().map((each) => [each.spanContext().spanId, each]));
  const path = [];
  for (let at = exported(name); at; at = byId.get(at.parentSpanContext?.spanId)) path.unshift(at);
  expect(path[0].parentSpanContext).toBeUndefined();
  expect(new Set(path.map((each) => each.spanContext().traceId)).size).toBe(1);
  return path.map((each) => each.name).join(' > ');
}

const request = (name) =>
  active(`GET ${name}`, () =>
    span(`handle ${name}`, async () => {
      await setImmediate();
      await pool.run(work.steps, [name]);
    }),
  );

test('overlapping requests each get their own tree, from the active span down to the work on a Worker', async () => {
  using spans = exportSpans(api);
  await Promise.all(['a', 'b', 'c'].map(request));
  spans.stop();
  for (const name of ['a', 'b', 'c']) {
    expect(pathTo(`${name} inner`)).toBe(
      `GET ${name} > handle ${name} > tasking.submit steps > tasking.task steps > ${name} outer > ${name} inner`,
    );
  }
  expect(exporter.getFinishedSpans()).toHaveLength(18);
  expect(exported('a inner').attributes['thread.name']).toBe('export.0');
});

test('the children of a domain that is not exported keep their ancestors', async () => {
  using spans = exportSpans(api, { domains: ['span'] });
  await request('a');
  spans.stop();
  expect(pathTo('a inner')).toBe('GET a > handle a > a outer > a inner');
  expect(exporter.getFinishedSpans()).toHaveLength(4);
});

test('an active span that began inside a call is the nearer parent', async () => {
  using spans = exportSpans(api);
  await span('outer', () => active('query', () => span('decode', () => {})));
  spans.stop();
  expect(exported('decode').parentSpanContext.spanId).toBe(exported('query').spanContext().spanId);
});

test("a span has its call's own times, on the system's clock", async () => {
  using profile = startProfile();
  using spans = exportSpans(api);
  const before = Date.now();
  await span('timed', () => setImmediate());
  const after = Date.now();
  const [{ begin, end }] = profile.stop().events;
  spans.stop();
  const { startTime, endTime, duration } = exported('timed');
  const ms = ([seconds, nanoseconds]) => seconds * 1e3 + nanoseconds / 1e6;
  expect(duration[0] * 1e9 + duration[1]).toBe(end - begin);
  // The exporter lets its clock differ from Date.now() by 2 ms, and that is cut to whole milliseconds.
  expect(ms(startTime)).toBeGreaterThan(before - 3);
  expect(ms(endTime)).toBeLessThan(after + 4);
});

test('attributes, details and metadata are exported', () => {
  using spans = exportSpans(api);
  const metadata = { 'db.system': 'sqlite', rows: 3, keys: { id: 1 } };
  const scope = jobs.scope('run', { label: 'sum', detail: 'node 7', attributes: [64], metadata });
  scope.end();
  spans.flush();
  expect(exported('jobs.run sum').attributes).toEqual({
    'db.system': 'sqlite',
    rows: 3,
    keys: '{"id":1}',
    'heddle.flops': 64,
    'heddle.domain': 'jobs',
    'heddle.op': 'run',
    'heddle.detail': 'node 7',
    'heddle.correlation_id': scope.correlationId,
    'thread.id': 0,
    'thread.name': 'main',
  });
});

test('a failed call has the error status, and on this thread its exception', async () => {
  using spans = exportSpans(api);
  await expect(span('fails', () => pool.run(work.refuse, []))).rejects.toThrow('refused');
  spans.stop();
  expect(exported('fails')).toMatchObject({
    status: { code: SpanStatusCode.ERROR, message: 'refused' },
    events: [{ name: 'exception', attributes: { 'exception.message': 'refused' } }],
  });
  expect(exported('tasking.task refuse').status.code).toBe(SpanStatusCode.ERROR);
  expect(exported('tasking.submit refuse').status.code).toBe(SpanStatusCode.UNSET);
});

test('a span in two parts is one span, and its children do not wait for its end', async () => {
  const worker = startWorker('finisher');
  using spans = exportSpans(api);
  const open = await active('GET', () => beginSpan('upload', { metadata: { bytes: 5 } }));
  runWithCorrelationId(open.id, () => span('chunk', () => {}));
  spans.flush();
  expect(exporter.getFinishedSpans().map(({ name }) => name)).toEqual(['GET', 'chunk']);
  await worker.ask('end', open);
  endSpan(open);
  spans.stop();
  expect(pathTo('chunk')).toBe('GET > upload > chunk');
  expect(exporter.getFinishedSpans().slice(2)).toMatchObject([{ name: 'upload', attributes: { bytes: 5 } }]);
});

test('records wait for a parent that ends later, and keep their own links if it never comes', () => {
  using spans = exportSpans(api);
  const report = (label, causeId) => jobs.report('run', { begin: nowNs(), label, causeId });
  const first = report('first', 0);
  // Ids count up, so these name parents that are recorded after them.
  report('grandchild', first + 2);
  report('child', first + 3);
  spans.flush();
  expect(exporter.getFinishedSpans()).toHaveLength(1);
  report('orphan', 2 ** 50);
  report('own cause', first + 4);
  spans.stop();
  expect(pathTo('jobs.run grandchild')).toBe('jobs.run orphan > jobs.run child > jobs.run grandchild');
  expect(pathTo('jobs.run own cause')).toBe('jobs.run own cause');
});

test('a thread that never yields loses no span, and a flood of one op does not part a task from its submission', () => {
  using spans = exportSpans(api, { domains: ['jobs'] });
  const submit = jobs.scope('submit');
  submit.end();
  for (let i = 0; i < 17_000; i++) span('flood', () => {});
  expect(exported('jobs.submit')).toBeDefined();
  jobs.report('run', { begin: nowNs(), causeId: submit.correlationId });
  spans.stop();
  expect(pathTo('jobs.run')).toBe('jobs.submit > jobs.run');
});

test('it takes the spans up to its level, and leaves nothing switched on', () => {
  const spans = exportSpans(api, { level: 2 });
  for (const level of [1, 2, 3]) span(`level ${level}`, () => {}, { level });
  spans.stop();
  spans.stop();
  expect(exporter.getFinishedSpans().map(({ name }) => name)).toEqual(['level 1', 'level 2']);
  expect([jobs.isTraced('run'), isAsyncContextEnabled()]).toEqual([false, false]);
});

test('a tracer that throws is a warning, and bad arguments are refused', () => {
  using warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const spans = exportSpans(api, { tracer: { startSpan: () => JSON.parse('{') } });
  span('lost', () => {});
  spans.stop();
  expect(warn.mock.calls).toEqual([[expect.stringContaining('SyntaxError'), { code: 'HEDDLE_SPAN_EXPORT_FAILED' }]]);
  expect(() => exportSpans(trace.getTracer('app'))).toThrow(refusal(/\{ context, trace \}/));
  expect(() => exportSpans(api, { domains: 'span' })).toThrow(refusal(/array of names/));
  expect(() => exportSpans(api, { tracer: trace })).toThrow(refusal(/getTracer/));
  expect(() => exportSpans(api, { level: 0 })).toThrow(refusal(/1, 2 or 3/));
});
