import { once } from 'node:events';
import { counter, gauge, histogram } from '@heddle/per-thread';
import { registerCollector } from '@heddle/per-thread/prometheus';
import { Piscina } from 'piscina';
import { AggregatorRegistry, Counter, Histogram, Registry } from 'prom-client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { inProcess } from './fixtures/process.js';

const formats = [Registry.PROMETHEUS_CONTENT_TYPE, Registry.OPENMETRICS_CONTENT_TYPE];

/** Series are never removed, so each test exports only the names that hold its own word. */
function setUp(word, options = {}, format = formats[0]) {
  const registry = new Registry(format);
  const collector = registerCollector(registry, { include: (name) => name.includes(word), ...options });
  return { registry, collector };
}

/** Parses a scrape by the format's grammar, refusing repeats, into { 'name{sorted labels}': value }. */
async function scrape(registry) {
  const label = /([a-zA-Z_]\w*)="((?:[^"\\\n]|\\["\\n])*)"/g;
  const sample = new RegExp(`^(?<name>[a-zA-Z_:][\\w:]*)(?:\\{(?<text>(?:${label.source},?)+)\\})? (?<value>\\S+)$`);
  const samples = new Map();
  const families = new Set();
  for (const line of Buffer.from(await registry.metrics())
    .toString()
    .split('\n')) {
    if (line.startsWith('# TYPE')) {
      const [, name] = line.match(/^# TYPE ([a-zA-Z_:][\w:]*) (counter|gauge|histogram)$/);
      expect(families).not.toContain(name);
      families.add(name);
    }
    if (line === '' || /^# (HELP|TYPE|EOF)/.test(line)) continue;
    expect(line).toMatch(sample);
    const { name, text = '', value } = line.match(sample).groups;
    const labels = [...text.matchAll(label)];
    expect(new Set(labels.map((match) => match[1])).size).toBe(labels.length);
    expect(labels.filter(([, name, value]) => name.startsWith('__') || value === '')).toEqual([]);
    const key = text ? `${name}{${labels.map(([pair]) => pair).sort()}}` : name;
    expect(samples.has(key), key).toBe(false);
    samples.set(key, Number(value));
  }
  return Object.fromEntries(samples);
}

test('a scrape counts busy and killed piscina workers, under names that this thread never gave', async () => {
  const { registry } = setUp('pool_', { byThread: true });
  expect(await scrape(registry)).toEqual({});
  const filename = new URL('./fixtures/metrics-task.js', import.meta.url).href;
  const pool = new Piscina({ filename, minThreads: 2, maxThreads: 2 });
  onTestFinished(() => pool.destroy());
  await Promise.all(Array.from({ length: 20 }, () => pool.run({ route: 'ok', seconds: 0.5 })));
  const stick = async (route, seconds) => {
    const [stuck, controller] = [new Int32Array(new SharedArrayBuffer(4)), new AbortController()];
    pool.run({ route, seconds, stuck }, { signal: controller.signal }).catch(() => {});
    await expect.poll(() => Atomics.load(stuck, 0)).not.toBe(0);
    return { id: stuck[0], controller, share: `{route="${route}",thread="${stuck[0]}",thread_name="${route}"}` };
  };
  const [busy, killed] = [await stick('busy', 5), await stick('killed', 50)];
  const totals = {
    'pool_jobs_total{route="ok"}': 20,
    'pool_jobs_total{route="busy"}': 1,
    'pool_jobs_total{route="killed"}': 1,
    'pool_seconds_bucket{le="10",route="killed"}': 0,
    'pool_seconds_bucket{le="+Inf",route="killed"}': 1,
    'pool_seconds_sum{route="killed"}': 50,
    [`pool_jobs_by_thread_total${busy.share}`]: 1,
    [`pool_seconds_by_thread_sum${busy.share}`]: 5,
  };
  expect(await scrape(registry)).toMatchObject({ ...totals, [`pool_jobs_by_thread_total${killed.share}`]: 1 });

  const exit = once(
    pool.threads.find((worker) => worker.threadId === killed.id),
    'exit',
  );
  killed.controller.abort();
  await exit;
  const after = await scrape(registry);
  expect(after).toMatchObject(totals);
  expect(Object.keys(after).filter((key) => key.includes(`thread="${killed.id}"`))).toEqual([]);

  await pool.run({ route: 'killed', seconds: 1 });
  expect(await scrape(registry)).toMatchObject({ 'pool_jobs_total{route="killed"}': 2 });
});

describe.each(formats)('as %s', (format) => {
  const word = `f${formats.indexOf(format)}`;

  test("the samples are those of prom-client's own metrics", async () => {
    const name = `same${word}`;
    const { registry } = setUp(name, { prefix: 'app_', help: { [`${name}_total`]: 'Two\nlines' } }, format);
    const own = new Registry(format);
    const common = { help: 'x', labelNames: ['path'], registers: [own] };
    const count = new Counter({ name: `app_${name}_total`, ...common });
    const sizes = new Histogram({ name: `app_${name}_size`, buckets: [0, 0.5, 1e21], ...common });
    for (const path of ['/a', 'q"} 1\nforged 2\\', 'é🧵\r']) {
      for (const value of [-3, 0.5, 7, 1e22]) {
        count.inc({ path }, 2.5);
        counter(`${name}_total`, { path }).add(2.5);
        sizes.observe({ path }, value);
        histogram(`${name}_size`, [0, 0.5, 1e21], { path }).observe(value);
      }
    }
    for (const each of [registry, own]) each.setDefaultLabels({ zone: 'z' });
    expect(Object.keys(await scrape(own))).toHaveLength(21);
    expect(await scrape(registry)).toEqual(await scrape(own));
    expect(await registry.metrics()).toContain(' Two\\nlines\n');
  });

  test('hostile and colliding names give a legal scrape that loses nothing and renames nothing later', async () => {
    const names = ['a.b', 'a-b', 'a_b', 'a_b_total', '9', 'x\n# TYPE', '" {}', '🧵', '\ud800', '\ud801', '_total'];
    names.push('constructor', '__proto__', 'mine', 'h', 'h_count', 'h_by_thread');
    const labels = ['a.b', 'a_b', '', '.', '1', '__name__', '__proto__', 'le', 'thread', 'thread_name', 'x"\n'];
    const registry = new Registry(format);
    new Counter({ name: 'mine_total', help: 'x', registers: [registry] });
    registerCollector(registry, { byThread: true, include: (name) => names.includes(name) });
    for (const name of names) counter(name, { case: word }).add();
    for (const label of labels) histogram('h', [1], { case: word, [label]: 'v' }).observe(1);
    const first = await scrape(registry);
    const ours = Object.entries(first).filter(([key]) => key.includes(`case="${word}"`));
    expect(ours.map(([, value]) => value)).toEqual(Array(2 * (names.length + 4 * labels.length)).fill(1));
    expect(first[`a_b${format === formats[0] ? '' : '_total'}{case="${word}"}`]).toBe(1);
    names.push(`a${word === 'f0' ? ' ' : '!'}b`);
    counter(names.at(-1)).add();
    histogram('h', [1], { 'a b': word }).observe(1);
    expect(await scrape(registry)).toMatchObject(first);
  });
});

test('a gauge is exported with its help, and help and labels are escaped', async () => {
  const { registry } = setUp('escaped');
  gauge('escaped', { path: 'a"\\\n' }).set(-1.5);
  expect(await registry.metrics()).toContain('# HELP escaped escaped\n');
  gauge({ name: 'escaped', help: 'One\\n\nforged 1', labelNames: ['path'] });
  expect((await registry.metrics()).split('\n')).toEqual([
    String.raw`# HELP escaped One\\n\nforged 1`,
    '# TYPE escaped gauge',
    String.raw`escaped{path="a\"\\\n"} -1.5`,
    '',
  ]);
  expect(await setUp('escaped', { help: { escaped: 'Mine' } }).registry.metrics()).toContain('# HELP escaped Mine\n');
});

test('a name that OpenMetrics reserves for _created is changed in that format alone', async () => {
  const { registry } = setUp('clash');
  new Counter({ name: 'clash_own_total', help: 'x', registers: [registry] });
  counter('clash_total').add(1);
  counter('clash_created_total').add(2);
  gauge('clash_own_created').set(3);
  histogram('clash_h', [1], { a: 'x' });
  gauge('clash_h_created').set(4);
  const kept = { clash_total: 1, clash_created_total: 2, clash_own_created: 3, clash_h_created: 4 };
  expect(await scrape(registry)).toMatchObject(kept);
  registry.setContentType(formats[1]);
  const samples = Object.entries(await scrape(registry)).filter(([, value]) => value > 0);
  expect(Object.fromEntries(samples.map(([name, value]) => [name.replace(/_[\da-f]{6}/, '_HEX'), value]))).toEqual({
    clash_total: 1,
    clash_created_HEX_total: 2,
    clash_own_created_HEX: 3,
    clash_h_created_HEX: 4,
  });
});

test('a sum or counter that may fall is left out in OpenMetrics alone, and the buckets stay', async () => {
  histogram('falls_bound', [-1]).observe(5);
  histogram('falls_value', [1]).observe(-5);
  const [text, openMetrics] = await Promise.all(
    formats.map((format) => {
      const { registry, collector } = setUp('falls', {}, format);
      collector.addSource(() => [{ name: 'falls_total', type: 'counter', value: -1 }]);
      return scrape(registry);
    }),
  );
  expect(openMetrics).toEqual({
    'falls_bound_bucket{le="-1"}': 0,
    'falls_bound_bucket{le="+Inf"}': 1,
    'falls_value_bucket{le="1"}': 1,
    'falls_value_bucket{le="+Inf"}': 1,
  });
  const rest = { falls_bound_sum: 5, falls_bound_count: 1, falls_value_sum: -5, falls_value_count: 1, falls_total: -1 };
  expect(text).toEqual({ ...openMetrics, ...rest });
});

test('a counter keeps its name from one OpenMetrics scrape to the next', async () => {
  const { registry } = setUp('twice', {}, formats[1]);
  counter('twice_total_total').add();
  expect([await scrape(registry), await scrape(registry)]).toEqual(Array(2).fill({ twice_total_total: 1 }));
});

test('series that Prometheus cannot tell apart are added up', async () => {
  for (const labels of [{}, { a: '' }, { a: '\ud800' }, { a: '\ud801' }]) counter('twin', labels).add();
  histogram('twins', [1, 2]).observe(1);
  histogram('twins', [2, 3], { a: '' }).observe(3);
  expect(await scrape(setUp('twin').registry)).toEqual({
    twin: 2,
    'twin{a="\ufffd"}': 2,
    'twins_bucket{le="2"}': 1,
    'twins_bucket{le="+Inf"}': 2,
    twins_sum: 4,
    twins_count: 2,
  });
});

test('a source is read once a scrape, until it is removed', async () => {
  const { registry, collector } = setUp('no such name');
  let calls = 0;
  const remove = collector.addSource(() => [
    { name: 'held.bytes', labels: { device: 0 }, value: -++calls, help: 'Held' },
    { name: 'runs_total', type: 'counter', value: 3 },
  ]);
  expect(await scrape(registry)).toEqual({ 'held_bytes{device="0"}': -1, runs_total: 3 });
  expect(await registry.metrics()).toContain('Held\n# TYPE held_bytes gauge\nheld_bytes{device="0"} -2');
  remove();
  expect(await scrape(registry)).toEqual({});
});

test('single metrics, merging, aggregating, resetting, stopping and clearing work', async () => {
  const { registry, collector } = setUp('ways');
  counter('ways').add();
  expect(await registry.getSingleMetricAsString('ways')).toContain('\nways 1');
  const merged = Registry.merge([registry]);
  await scrape(merged);
  counter('ways').add();
  registry.resetMetrics();
  expect(await scrape(merged)).toEqual({ ways: 2 });
  const json = await registry.getMetricsAsJSON();
  expect(await scrape(AggregatorRegistry.aggregate([json, json]))).toEqual({ ways: 4 });
  collector.stop();
  expect(await scrape(registry)).toEqual({});
  expect(() => collector.addSource(() => [])).toThrow(/has stopped/);
  registerCollector(registry);
  collector.stop();
  expect(await scrape(registry)).toMatchObject({ ways: 2 });
  registry.clear();
  counter('ways later').add();
  expect(await scrape(registry)).toEqual({});
});

test('bad input is refused by name', async () => {
  expect(() => registerCollector({})).toThrow(/registry is \{\}/);
  for (const [option, value] of Object.entries({ prefix: 'a-', byThread: 1, help: 'x', include: /a/ })) {
    expect(() => registerCollector(new Registry(), { [option]: value })).toThrow(`collector's ${option} is`);
  }
  const { registry, collector } = setUp('no such name');
  expect(() => registerCollector(registry)).toThrow(/already has a collector/);
  for (const result of [Promise.resolve([]), [null], [{ value: 1 }], [{ name: 'a', value: 1n }]]) {
    const remove = collector.addSource(() => result);
    await expect(registry.metrics()).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    remove();
  }
  expect(await scrape(registry)).toEqual({});
});

test('a scrape works when every limit has been reached', () => {
  const text = inProcess(
    async ({ spawn, load }) => {
      await load();
      await spawn().run(({ counter }) => counter('only').add(4));
      const { register } = await load('prom-client');
      (await load('@heddle/per-thread/prometheus')).registerCollector(register, { byThread: true });
      return register.metrics();
    },
    { HEDDLE_MAX_THREADS: '1', HEDDLE_MAX_REGISTRIES: '1' },
  );
  expect(text).toContain('\nonly 4\n');
  expect(text).toMatch(/\nonly_by_thread\{.*\} 4\n/);
});
