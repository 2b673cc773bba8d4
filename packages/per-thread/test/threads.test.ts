import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import * as lib from '@heddle/per-thread';
import { Piscina } from 'piscina';
import { describe, expect, test } from 'vitest';
import { inProcess } from './fixtures/process.js';
import { flags, spawn } from './fixtures/threads.js';

const { attach, counter, currentThread, intern, internedString, nowNs, sharedBlock, threadExits, threads } = lib;
const workerIds = () => threads().flatMap(({ id }) => (id === 0 ? [] : [id]));

describe('finding the registry', () => {
  test('a Worker and its own Worker need no plumbing, and both are reaped when the outer one is killed', async () => {
    const exits = threadExits();
    const outer = spawn();
    const innerId = await outer.run(async ({ counter, spawn }) => {
      counter('nested').add(1);
      const inner = spawn();
      await inner.run(({ counter, isAttached }) => counter('nested').add(isAttached() ? 10 : 0));
      return inner.id;
    });
    expect(counter('nested').total()).toBe(11);
    expect(workerIds()).toEqual([outer.id, innerId]);
    await outer.kill();
    // Read before any listing, which on Linux would also find them gone.
    expect(threadExits()).toBe(exits + 2);
    expect(workerIds()).toEqual([]);
  });

  test('a piscina task needs no plumbing', async () => {
    const filename = new URL('./fixtures/piscina-task.js', import.meta.url).href;
    const pool = new Piscina({ filename, minThreads: 2, maxThreads: 2 });
    const bytes = counter('piscina bytes');
    await Promise.all(Array.from({ length: 100 }, (_, i) => pool.run(i)));
    const poolIds = pool.threads.map((worker) => worker.threadId);
    expect(poolIds).toEqual(expect.arrayContaining(bytes.byThread().map(({ thread }) => thread.id)));
    expect(bytes.byThread().reduce((sum, { value }) => sum + value, 0)).toBe(4950);
    await pool.destroy();
    expect([bytes.total(), bytes.byThread()]).toEqual([4950, []]);
  });

  test.runIf(process.platform === 'linux')(
    'an exit is seen even if the parent never imported the package',
    async () => {
      const script = `import(${JSON.stringify(new URL('./fixtures/threads.js', import.meta.url))}).then(async ({ spawn }) => {
      const inner = spawn();
      await inner.run(({ counter }) => counter('orphan').add());
      await inner.kill();
      require('node:worker_threads').parentPort.on('message', () => {}).postMessage('done');
    })`;
      const middle = new Worker(script, { eval: true });
      await once(middle, 'message');
      expect(counter('orphan').total()).toBe(1);
      await expect.poll(workerIds, { timeout: 10_000 }).toEqual([]);
      await middle.terminate();
    },
  );

  test('an older Worker can attach, and its handles and values come along', () => {
    const result = inProcess(async ({ spawn, load }) => {
      const old = spawn();
      const before = await old.run((lib) => {
        const { state } = lib;
        lib.setThreadName('old');
        state.hits = lib.counter('hits');
        state.own = lib.perThread('stats', { a: 'u8', n: 'f64' }).get();
        state.log = lib.eventLog('log', ['x']);
        lib.onAttach(() => (state.seen = state.block.i32[0]));
        state.block = lib.sharedBlock('block', 8);
        state.hits.add(2);
        state.own.n = 5;
        state.log.write(1);
        return lib.isAttached();
      });
      const lib = await load();
      lib.sharedBlock('block', 8).i32[0] = 42;
      const after = await old.run(async ({ attach, isAttached, spawn, state }, handle) => {
        attach(handle);
        attach(handle);
        state.hits.add(1);
        state.own.n += 1;
        state.log.write(2);
        await spawn().run(({ counter }) => counter('hits').add(100));
        return [isAttached(), state.seen];
      }, lib.registryHandle(old.worker));
      const [{ thread, value }] = lib.perThread('stats', { a: 'u8', n: 'f64' }).snapshot();
      const { events, dropped } = lib.eventLog('log', ['x']).drain();
      await old.kill();
      const [exits, hits] = [lib.threadExits(), lib.counter('hits').total()];
      return {
        before,
        after,
        name: thread.name,
        n: value.n,
        hits,
        events: events.map((e) => e.value.x),
        dropped,
        exits,
      };
    });
    expect(result).toEqual({
      before: false,
      after: [true, 42],
      name: 'old',
      n: 6,
      hits: 103,
      events: [2],
      dropped: 1,
      exits: 2,
    });
  });

  test('a thread that shares a registry will not leave it for another', () => {
    const code = inProcess(async ({ spawn, load }) => {
      const foreign = await spawn().run(({ registryHandle }) => registryHandle());
      const { attach } = await load();
      return (async () => attach(foreign))().catch((error) => error.code);
    });
    expect(code).toBe('FAILED_PRECONDITION');
  });

  test('attach() refuses what is not a handle, and a handle with another memory layout', () => {
    expect(() => attach(undefined)).toThrow(/registryHandle/);
    expect(() => attach({ ...lib.registryHandle(), layoutVersion: 99 })).toThrow(/layout 99/);
  });
});

describe('identity', () => {
  test('threads have default names, and a given name also applies to what a dead thread wrote earlier', async () => {
    expect(currentThread()).toMatchObject({ id: 0, name: 'main', alive: true });
    const thread = spawn();
    expect(await thread.run(({ currentThread }) => currentThread().name)).toBe(`worker-${thread.id}`);
    await thread.run(({ eventLog, setThreadName }) => {
      eventLog('named', ['x']).write(1);
      setThreadName('décodeur');
    });
    expect(threads().map(({ name }) => name)).toEqual(['main', 'décodeur']);
    await thread.exit();
    const successor = spawn();
    expect(await successor.run(({ currentThread }) => currentThread().name)).toBe(`worker-${successor.id}`);
    expect(lib.eventLog('named', ['x']).drain().events[0].thread).toMatchObject({ name: 'décodeur', alive: false });
    await successor.exit();
  });

  test('the clock agrees across threads', async () => {
    const thread = spawn();
    for (let i = 0; i < 20; i++) {
      const [before, theirs, after] = [nowNs(), await thread.run(({ nowNs }) => nowNs()), nowNs()];
      expect(before < theirs && theirs < after).toBe(true);
    }
    await thread.exit();
  });
});

describe('blocks and strings', () => {
  test('a block is the same memory in every thread, and has one size', async () => {
    const block = sharedBlock('ids', 12);
    const thread = spawn();
    await thread.run(({ sharedBlock }) => Atomics.add(sharedBlock('ids', 12).i64, 1, 9n));
    expect([...block.i64]).toEqual([0n, 9n]);
    expect(() => sharedBlock('ids', 16)).toThrow(/12 bytes.*16 bytes/);
    expect(() => sharedBlock('empty', 0)).toThrow(/above 0/);
    await thread.exit();
  });

  test('threads that race to intern the same strings get the same ids', async () => {
    const texts = ['', '\0', 'lone \ud800', '🧵', ...Array.from({ length: 5000 }, (_, i) => `label ${i}`)];
    const gate = flags();
    const thread = spawn();
    const theirs = thread.run(
      ({ intern, flags }, texts, words) => {
        flags(words).set(0);
        return texts.map(intern);
      },
      texts,
      gate.words,
    );
    gate.wait(0);
    const ids = texts.map(intern);
    expect(await theirs).toEqual(ids);
    expect(ids[0]).toBe(0);
    expect(ids.map(internedString)).toEqual(texts);
    await thread.exit();
  });

  test('an unknown id and a value that is not a string are refused', () => {
    for (const id of [-1, 0.5, 2 ** 30, NaN]) expect(() => internedString(id)).toThrow(/No string has the id/);
    expect(() => intern(5)).toThrow(/takes a string/);
  });
});
