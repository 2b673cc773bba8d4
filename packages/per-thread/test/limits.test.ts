import { expect, test } from 'vitest';
import { inProcess } from './fixtures/process.js';

test('past the limit on threads a thread is refused, its events count as drops, and an exit makes room', () => {
  const result = inProcess(
    async ({ spawn, load }) => {
      const lib = await load();
      const add = ({ counter }) => counter('c').add();
      const write = ({ eventLog }) => eventLog('log', ['x']).write(1);
      const [first, second] = [spawn(), spawn()];
      await first.run(add);
      const message = await second.run(add).catch((error) => `${error.code} ${error.message}`);
      const written = [await second.run(write)];
      await first.exit();
      await second.run(add);
      written.push(await second.run(write));
      return { message, written, total: lib.counter('c').total(), dropped: lib.eventLog('log', ['x']).drain().dropped };
    },
    { HEDDLE_MAX_THREADS: '1' },
  );
  expect(result).toEqual({
    message: expect.stringMatching(/RESOURCE_EXHAUSTED.*HEDDLE_MAX_THREADS/),
    written: [false, true],
    total: 2,
    dropped: 1,
  });
});

test('past the limits on bytes, registries and strings the error names the setting, and the rest still works', () => {
  const result = inProcess(
    async ({ load, spawn }) => {
      const { counter, intern, sharedBlock, registryLimits } = await load();
      const refusal = (action) => (async () => action())().catch((error) => error.message.match(/HEDDLE_\w+/)[0]);
      const refused = [await refusal(() => sharedBlock('huge', 2 ** 21))];
      for (const name of ['a', 'b', 'c']) counter(name).add(intern(name) && 1);
      refused.push(await refusal(() => sharedBlock('d', 8)), await refusal(() => intern('d')));
      const same = (await spawn().run(({ counter, intern }) => counter('c').add() ?? intern('c'))) === intern('c');
      return { refused, same, total: counter('c').total(), limits: registryLimits() };
    },
    { HEDDLE_MAX_REGISTRIES: '3', HEDDLE_MAX_STRINGS: '3', HEDDLE_REGISTRY_BYTES: '1048576' },
  );
  expect(result).toEqual({
    refused: ['HEDDLE_REGISTRY_BYTES', 'HEDDLE_MAX_REGISTRIES', 'HEDDLE_MAX_STRINGS'],
    same: true,
    total: 2,
    limits: { threads: 256, registries: 3, strings: 3, bytes: 1048576 },
  });
});

test('a malformed limit is refused by name', () => {
  expect(() => inProcess(({ load }) => load(), { HEDDLE_MAX_THREADS: 'many' })).toThrow(/HEDDLE_MAX_THREADS is "many"/);
});

test('totals lose nothing and never fall, and a recording keeps all, over more lifetimes than slots', () => {
  const result = inProcess(
    async ({ spawn, load }) => {
      const { counter, histogram, perThread } = await load();
      const recording = perThread('life', { n: 'u32' }).startRecording();
      let [last, falls, polling] = [[0, 0], 0, true];
      const poll = () => {
        const now = [counter('c').total(), histogram('h', [1]).total().count];
        if (now[0] < last[0] || now[1] < last[1]) falls++;
        last = now;
        if (polling) setImmediate(poll);
      };
      poll();
      const own = [];
      const lives = async (end) => {
        for (let life = 0; life < 5; life++) {
          const thread = spawn();
          await thread.run(({ counter, histogram, perThread }) => {
            const [c, h] = [counter('c'), histogram('h', [1])];
            for (let i = 0; i < 100_000; i++) c.add();
            for (let i = 0; i < 100_000; i++) h.observe(2 * (i % 2));
            perThread('life', { n: 'u32' }).get().n += 1;
          });
          own.push(
            counter('c')
              .byThread()
              .find((entry) => entry.thread.id === thread.id).value,
          );
          await thread[end]();
        }
      };
      await Promise.all([lives('exit'), lives('kill')]);
      polling = false;
      const kept = recording.stop().map(({ value }) => value.n);
      return { falls, own, kept, counted: counter('c').total(), observed: histogram('h', [1]).total() };
    },
    { HEDDLE_MAX_THREADS: '3' },
  );
  expect(result).toEqual({
    falls: 0,
    own: Array(10).fill(100_000),
    kept: Array(10).fill(1),
    counted: 1e6,
    observed: { count: 1e6, sum: 1e6, counts: [5e5, 5e5] },
  });
});

test('memory is reused when recordings always overlap', () => {
  // The registry has room for five of these instances.
  const kept = inProcess(
    async ({ spawn, load }) => {
      const big = (await load()).perThread('big', { data: ['u8', 150_000] });
      const kept = [];
      for (let round = 0, open = big.startRecording(); round < 10; round++) {
        const thread = spawn();
        await thread.run(({ perThread }) => void perThread('big', { data: ['u8', 150_000] }).get());
        await thread.exit();
        const next = big.startRecording();
        kept.push(open.stop().length);
        open = next;
      }
      return kept;
    },
    { HEDDLE_REGISTRY_BYTES: '1048576', HEDDLE_MAX_REGISTRIES: '8', HEDDLE_MAX_STRINGS: '8' },
  );
  expect(kept).toEqual(Array(10).fill(1));
});

test('text too long for its table is refused as such, in a short message, and shorter text still fits', () => {
  const { messages, text } = inProcess(
    async ({ load }) => {
      const { intern, internedString, sharedBlock } = await load();
      const refusal = (make) => (async () => make('x'.repeat(5000)))().catch((error) => error.message);
      const messages = [await refusal((name) => sharedBlock(name, 8)), await refusal(intern)];
      return { messages, text: internedString(intern('short')) };
    },
    { HEDDLE_MAX_REGISTRIES: '2', HEDDLE_MAX_STRINGS: '4' },
  );
  expect(messages[0]).toMatch(/^.{0,300}512 characters in all.*HEDDLE_MAX_REGISTRIES/);
  expect(messages[1]).toMatch(/1024 characters in all.*HEDDLE_MAX_STRINGS/);
  expect(text).toBe('short');
});
