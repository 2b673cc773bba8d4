import { currentThread, perThread } from '@heddle/per-thread';
import { describe, expect, test } from 'vitest';
import { flags, spawn } from './fixtures/threads.js';

const struct = (name) => perThread(name, { n: 'f64' });
const write = ({ perThread }, name, n) => void (perThread(name, { n: 'f64' }).get().n += n);
const summary = (listing) => listing.map(({ thread, value }) => [thread.id, thread.alive, value.n]);

async function writer(name, n, options?) {
  const thread = spawn(options);
  await thread.run(write, name, n);
  return thread;
}

describe('instances', () => {
  test('the first get() makes a zeroed instance, and later calls return the same one', () => {
    const stats = perThread('first', { jobs: 'f64', sizes: ['u32', 3], big: 'i64', small: 'u8' });
    expect(stats.snapshot()).toEqual([]);
    const own = stats.get();
    expect({ ...own }).toEqual({ jobs: 0, sizes: new Uint32Array(3), big: 0n, small: 0 });
    Object.assign(own, { jobs: 1.5, big: -(2n ** 60n), small: 255 });
    own.sizes[2] = 7;
    expect(stats.get()).toBe(own);
    expect(stats.snapshot()).toEqual([
      { thread: currentThread(), value: { jobs: 1.5, sizes: Uint32Array.of(0, 0, 7), big: -(2n ** 60n), small: 255 } },
    ]);
  });

  test('a thread that never calls get() is in no listing', async () => {
    const recording = struct('idle').startRecording();
    const thread = spawn();
    await thread.run(({ perThread, currentThread }) => [perThread('idle', { n: 'f64' }).snapshot(), currentThread()]);
    expect(struct('idle').snapshot()).toEqual([]);
    await thread.exit();
    expect(recording.stop()).toEqual([]);
  });

  test('an exited thread leaves, and the next one gets its slot and a zeroed instance', async () => {
    const first = await writer('reuse', 5);
    const [listed] = struct('reuse').snapshot();
    await first.exit();
    expect(struct('reuse').snapshot()).toEqual([]);
    const second = await writer('reuse', 2);
    const [next] = struct('reuse').snapshot();
    expect(next).toMatchObject({ thread: { id: second.id, slot: listed.thread.slot }, value: { n: 2 } });
    expect(listed.value.n).toBe(5);
    await second.exit();
  });

  test('reading is current while one worker spins for ever and another is blocked', async () => {
    const gate = flags();
    const [spinner, sleeper] = [spawn(), spawn()];
    spinner.start(({ perThread, flags }, words) => {
      const own = perThread('busy', { n: 'f64' }).get();
      own.n = 1;
      flags(words).set(0);
      while (!flags(words).isSet(2));
      own.n = 2;
      flags(words).set(3);
      for (;;);
    }, gate.words);
    sleeper.start(({ perThread, flags }, words) => {
      perThread('busy', { n: 'f64' }).get().n = 7;
      flags(words).set(1);
      flags(words).wait(15);
    }, gate.words);
    const values = () =>
      struct('busy')
        .snapshot()
        .map(({ value }) => value.n);
    gate.wait(0);
    gate.wait(1);
    expect(values()).toEqual([1, 7]);
    gate.set(2);
    gate.wait(3);
    expect(values()).toEqual([2, 7]);
    await Promise.all([spinner.kill(), sleeper.kill()]);
  });
});

describe('layouts', () => {
  test('another layout under the same name is an error that shows both, in any thread', async () => {
    perThread('clash', { a: 'f64', b: ['u32', 4] });
    const both = /\{ a: f64, b: u32\[4\] \}.*\{ a: i32 \}/;
    expect(() => perThread('clash', { a: 'i32' })).toThrow(both);
    const thread = spawn();
    await expect(thread.run(({ perThread }) => perThread('clash', { a: 'i32' }))).rejects.toThrow(both);
    await thread.exit();
  });

  test('the order of fields does not matter', () => {
    expect(perThread('order', { a: 'u8', b: 'f64' })).toBe(perThread('order', { b: 'f64', a: 'u8' }));
  });

  test.each([[{}], [null], [{ a: 'float' }], [{ a: ['u8', 0] }], [{ a: ['u8'] }], [{ a: ['u8', 1.5] }]])(
    '%j is refused',
    (layout) => {
      expect(() => perThread('bad', layout)).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT' }));
    },
  );

  test('a misspelt field is refused', () => {
    expect(() => (struct('typo').get().m = 1)).toThrow(TypeError);
  });
});

describe('recordings', () => {
  const endings = {
    'a normal exit': (thread) => thread.exit(),
    'terminate()': (thread) => thread.kill(),
    'an uncaught error': async (thread) => {
      thread.start(() => void setImmediate(() => JSON.parse('{')));
      await thread.exited;
      expect(thread.errors[0].name).toBe('SyntaxError');
    },
    'a heap limit': async (thread) => {
      thread.start(() => {
        for (let list; ;) list = { list, filler: [1, 2, 3] };
      });
      await thread.exited;
      expect(thread.errors[0].code).toBe('ERR_WORKER_OUT_OF_MEMORY');
    },
  };

  test.each(Object.keys(endings))('an instance is kept after %s, returned by the stop, then forgotten', async (how) => {
    const recording = struct(how).startRecording();
    const thread = await writer(how, 3, {
      resourceLimits: { maxOldGenerationSizeMb: 16, maxYoungGenerationSizeMb: 4 },
    });
    await endings[how](thread);
    expect(struct(how).snapshot()).toEqual([]);
    expect(summary(recording.stop())).toEqual([[thread.id, false, 3]]);
    const next = struct(how).startRecording();
    expect([next.initial, next.stop()]).toEqual([[], []]);
  });

  test('start and stop reset nothing, and stopping twice is harmless', async () => {
    const stats = struct('twice');
    stats.get().n = 4;
    const first = stats.startRecording();
    const listing = first.stop();
    const second = stats.startRecording();
    expect(first.stop()).toBe(listing);
    expect([first.initial[0].value.n, listing[0].value.n, stats.get().n]).toEqual([4, 4, 4]);
    await (await writer('twice', 1)).exit();
    await (await writer('twice', 2)).exit();
    expect(second.stop().map(({ value }) => value.n)).toEqual([4, 1, 2]);
  });

  test('three in a row list exactly the threads that had an instance during each', async () => {
    // Moments 0 to 6 are before, during, between, ... after. Every order of first get() and exit has a thread, which
    // starts either at its get() or a moment earlier.
    const lives = [];
    for (let get = 0; get < 7; get++) {
      for (let exit = get; exit < 7; exit++) lives.push({ start: Math.max(0, get - (exit % 2)), get, exit });
    }
    const stats = struct('row');
    const expected = (from, to) =>
      lives
        .filter(({ get, exit }) => get <= to && exit >= from)
        .map(({ thread, exit }) => [thread.id, exit > to, thread.id])
        .sort((a, b) => a[0] - b[0]);
    for (let moment = 0; moment < 7; moment++) {
      const recording = moment % 2 === 1 ? stats.startRecording() : undefined;
      if (recording) expect(summary(recording.initial)).toEqual(expected(moment, moment - 1));
      for (const life of lives) if (life.start === moment) life.thread = spawn();
      for (const { thread, get, exit } of lives) {
        if (get === moment) await thread.run(write, 'row', thread.id);
        if (exit === moment) await thread.exit();
      }
      if (recording) expect(summary(recording.stop())).toEqual(expected(moment, moment));
    }
    expect(stats.snapshot()).toEqual([]);
  });

  test('overlapping ones each keep their own threads', async () => {
    const stats = struct('overlap');
    const values = (listing) => listing.map(({ value }) => value.n);
    const first = stats.startRecording();
    await (await writer('overlap', 1)).exit();
    const second = stats.startRecording();
    await (await writer('overlap', 2)).exit();
    expect(values(first.stop())).toEqual([1, 2]);
    await (await writer('overlap', 3)).exit();
    await (await writer('overlap', 4)).exit();
    expect(values(second.stop())).toEqual([2, 3, 4]);
  });

  test('too many open ones are refused, and those of a killed thread do not count', async () => {
    const thread = spawn();
    await thread.run(({ perThread }) => {
      for (let i = 0; i < 64; i++) perThread('seats', { n: 'f64' }).startRecording();
    });
    expect(() => struct('seats').startRecording()).toThrow(/64 open recordings/);
    await thread.kill();
    expect(struct('seats').startRecording().stop()).toEqual([]);
  });
});
