import { expect, test } from 'vitest';
import { inProcess } from './fixtures/process.js';

const overflow = { heddle_overflow: 'true' };

test("past the limit, all threads' updates go to one overflow series of the name, are counted, and warn once", () => {
  const { totals, warnings } = inProcess(
    async ({ load, spawn }) => {
      const warnings = [];
      process.on('warning', ({ code, message }) => warnings.push(`${code} ${message}`));
      const { counter, gauge, histogram, seriesTotals } = await load();
      for (let id = 0; id < 5000; id++) counter('hits', { id }).add(2);
      await spawn().run(({ counter }) => {
        const hits = counter({ name: 'hits', labelNames: ['id'] });
        for (const id of [0, 'new', 'new']) hits.labels(id).add(10);
      });
      for (const id of [1, 2]) histogram('sizes', [1], { id }).observe(id);
      histogram('sizes', [1, 2], { id: 3 }).observe(7);
      for (const id of [1, 2]) gauge('open', { id }).add();
      counter('unused', { id: 1 });
      await new Promise(setImmediate);
      return { warnings, totals: seriesTotals().map(({ name, labels, sum }) => [name, labels, sum]) };
    },
    { HEDDLE_MAX_REGISTRIES: '2' },
  );
  expect(totals).toEqual([
    ['heddle_overflow_updates_total', {}, 4998 + 2 + 3 + 2],
    ['hits', overflow, 2 * 4998 + 20],
    ['hits', { id: '0' }, 12],
    ['hits', { id: '1' }, 2],
    ['open', overflow, 2],
    ['sizes', { heddle_overflow: '[1, 2]' }, 7],
    ['sizes', overflow, 3],
    ['unused', overflow, 0],
  ]);
  expect(warnings).toEqual([expect.stringMatching(/^HEDDLE_SERIES_OVERFLOW .*"hits" \{"id":"2"\}.*MAX_REGISTRIES/)]);
});

test.each([
  ['entries', { HEDDLE_MAX_REGISTRIES: '8' }],
  ['bytes', { HEDDLE_REGISTRY_BYTES: '4194304' }],
])("when floods of labels and of names have used up the %s, Heddle's own things still have room", (_, env) => {
  const result = inProcess(async ({ load }) => {
    const { counter, eventLog, seriesTotals, sharedBlock } = await load();
    for (let id = 0; id < 3000; id++) counter('hits', { id }).add();
    for (let id = 0; id < 3000; id++) counter(`name ${id}`).add();
    counter('x'.repeat(2 ** 20)).add();
    counter('heddle_own_total', { pool: 'a' }).add(5);
    const sums = (wanted) => seriesTotals().reduce((all, each) => all + (wanted(each) ? each.sum : 0), 0);
    return {
      hits: sums(({ name }) => name === 'hits'),
      own: sums(({ name, labels }) => name === 'heddle_own_total' && labels.pool === 'a'),
      keptOrCounted: sums(({ name, labels }) => name !== 'heddle_own_total' && !labels.heddle_overflow),
      block: sharedBlock('@heddle/own:1 block', 4096).u8.length,
      written: eventLog('@heddle/own:1 log', ['x'], { capacity: 16 }).write(1),
    };
  }, env);
  expect(result).toEqual({ hits: 3000, own: 5, keptOrCounted: 6001, block: 4096, written: true });
});

test('a Worker that attaches to a full registry brings its counts to the overflow series, and its help along', () => {
  const totals = inProcess(
    async ({ load, spawn }) => {
      const older = spawn();
      await older.run(({ counter, gauge }) => {
        counter({ name: 'late', help: 'Late' }).add(3);
        gauge('level').set(-4);
      });
      const { gauge, registryHandle, seriesTotals } = await load();
      for (const name of ['a', 'b', 'level']) gauge(name);
      await older.run(({ attach, counter }, handle) => (attach(handle), counter('late').add()), registryHandle());
      return seriesTotals().filter(({ name }) => name.startsWith('l'));
    },
    { HEDDLE_MAX_REGISTRIES: '3' },
  );
  expect(totals).toEqual([
    { name: 'late', labels: overflow, sum: 4, help: 'Late' },
    { name: 'level', labels: {}, sum: -4, isGauge: true },
  ]);
});

test('a program that catches the error of a full registry loses no count, and still gets it for a block', () => {
  const result = inProcess(
    async ({ load }) => {
      const { counter, seriesTotals, sharedBlock } = await load();
      const fallback = counter('hits', { id: 'other' });
      const codes = [];
      for (const action of [...[1, 2, 3].map((id) => () => counter('hits', { id }).add()), () => sharedBlock('b', 8)]) {
        try {
          action();
        } catch (error) {
          codes.push(error.code);
          fallback.add();
        }
      }
      return { codes, hits: seriesTotals().reduce((all, { name, sum }) => all + (name === 'hits' ? sum : 0), 0) };
    },
    { HEDDLE_MAX_REGISTRIES: '2' },
  );
  expect(result).toEqual({ codes: ['RESOURCE_EXHAUSTED'], hits: 4 });
});
