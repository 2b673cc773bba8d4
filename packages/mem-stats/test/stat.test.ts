import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { declareStat, deviceStat, hostStat, listStats } from '@heddle/mem-stats';
import { describe, expect, test } from 'vitest';
import { flags, spawn } from './fixtures/threads.js';

const update = ({ hostStat }, name, delta) => hostStat(name).update(delta);
const failure = (code, message) => expect.objectContaining({ code, message: expect.stringMatching(message) });

describe('kinds', () => {
  test('Allocated and Reserved exist for the host and 16 devices, each independent', () => {
    const stats = ['Allocated', 'Reserved'].flatMap((name) => [
      hostStat(name),
      ...Array.from({ length: 16 }, (_, device) => deviceStat(name, device)),
    ]);
    stats.forEach((stat, i) => stat.update(i + 1));
    expect(stats.map(({ current, peak }) => [current, peak])).toEqual(stats.map((_, i) => [i + 1, i + 1]));
    expect(deviceStat('Reserved', 15)).toBe(stats.at(-1));
  });

  test('a kind declared in one thread is found and listed in another', async () => {
    const thread = spawn();
    await thread.run(({ declareStat, deviceStat }) => {
      declareStat('Pinned');
      deviceStat('Pinned', 3).update(8);
    });
    await thread.exit();
    const listed = listStats().filter(({ name }) => name === 'Pinned');
    expect(listed.map(({ device, current }) => [device, current])).toEqual([
      [undefined, 0],
      [3, 8],
    ]);
    expect(declareStat('Pinned')).toBe(hostStat('Pinned'));
  });

  test('a bad device, name or declaration is refused with what is valid', () => {
    for (const device of [-1, 16, 0.5, NaN, '0', undefined]) {
      expect(() => deviceStat('Allocated', device)).toThrow(failure('OUT_OF_RANGE', /0 to 15/));
    }
    expect(() => hostStat('allocated')).toThrow(failure('INVALID_ARGUMENT', /'allocated'.*Allocated, Reserved/));
    expect(() => declareStat('Reserved', { releaseOnExit: true })).toThrow(/already declared/);
    expect(() => declareStat('')).toThrow(/not empty/);
  });
});

describe('totals', () => {
  test('three threads that each add 0 to 9 give 135', async () => {
    const stat = declareStat('Sum');
    const threads = [spawn(), spawn(), spawn()];
    const add = ({ hostStat }) => {
      for (let i = 0; i < 10; i++) hostStat('Sum').update(i);
    };
    await Promise.all(threads.map((thread) => thread.run(add)));
    expect([stat.current, stat.peak]).toEqual([135, 135]);
    await Promise.all(threads.map((thread) => thread.exit()));
  });

  test('values are exact and signed past 2^53', () => {
    const stat = declareStat('Huge');
    stat.update(2 ** 62);
    stat.update(1);
    stat.update(-(2n ** 63n));
    expect(stat.exact()).toEqual({ current: 1n - 2n ** 62n, peak: 2n ** 62n + 1n });
  });

  test('what is not a 64-bit integer is refused and changes nothing', () => {
    const stat = declareStat('Strict');
    for (const delta of [0.5, NaN, Infinity, '1', null, undefined]) {
      expect(() => stat.update(delta)).toThrow(failure('INVALID_ARGUMENT', /"Strict"/));
    }
    for (const delta of [2 ** 63, -(2n ** 63n) - 1n]) expect(() => stat.update(delta)).toThrow(/64 bits/);
    expect(stat.exact()).toEqual({ current: 0n, peak: 0n });
  });

  test('an older Worker brings its kinds and balances when it attaches', () => {
    const script = fileURLToPath(new URL('./fixtures/late-import.js', import.meta.url));
    expect(JSON.parse(execFileSync(process.execPath, [script], { encoding: 'utf8', timeout: 50_000 }))).toEqual([
      [7, 100, 1],
      [0, 100, 1],
    ]);
  });
});

describe('peaks', () => {
  test.each([
    {
      steps: 'A100 A-100 B80 A90',
      total: 170,
      own: [
        [90, 100],
        [80, 80],
      ],
    },
    {
      steps: 'A100 B-100 A50 B90',
      total: 140,
      own: [
        [150, 150],
        [-10, 0],
      ],
    },
  ])('are exact for $steps, in total and by thread', async ({ steps, total, own }) => {
    const stat = declareStat(steps);
    const threads = { A: spawn(), B: spawn() };
    for (const step of steps.split(' ')) await threads[step[0]].run(update, steps, Number(step.slice(1)));
    expect([stat.current, stat.peak]).toEqual([total, total]);
    expect(stat.byThread().map(({ value }) => [value.current, value.peak])).toEqual(own);
    await Promise.all([threads.A.exit(), threads.B.exit()]);
  });

  test("a reset returns the old peak, and lowers it and each thread's to the current value", () => {
    const stat = declareStat('Reset');
    const peaks = () => [stat.peak, stat.byThread()[0].value.peak];
    stat.update(100);
    stat.update(-70);
    expect([stat.resetPeak(), ...peaks()]).toEqual([100, 30, 30]);
    stat.update(-10);
    expect(peaks()).toEqual([30, 30]);
    stat.update(20);
    expect(peaks()).toEqual([40, 40]);
  });

  test('an update that races with resets is never missing from the peak', async () => {
    const stat = declareStat('Race');
    const turn = new Int32Array(new SharedArrayBuffer(8));
    const rounds = 3000;
    const thread = spawn();
    thread.start(({ hostStat }, turn) => {
      const stat = hostStat('Race');
      for (let round = 1; ; round++) {
        while (Atomics.load(turn, 0) < round) Atomics.wait(turn, 0, round - 1, 30_000);
        stat.update(10);
        Atomics.store(turn, 1, round);
      }
    }, turn);
    let missed = 0;
    for (
      let round = 1, deadline = Date.now() + 3000;
      round <= rounds && (round < 10 || Date.now() < deadline);
      round++
    ) {
      Atomics.store(turn, 0, round);
      Atomics.notify(turn, 0);
      do stat.resetPeak();
      while (Atomics.load(turn, 1) !== round);
      // Reading reports at least the current value, so take that away first to see the stored peak.
      stat.update(-10);
      if (stat.peak !== 10) missed++;
    }
    expect([missed, stat.current]).toEqual([0, 0]);
    await thread.kill();
  });
});

describe('exits', () => {
  test("a thread's balance outlives it", async () => {
    const stat = declareStat('Lasting');
    const thread = spawn();
    await thread.run(update, 'Lasting', 100);
    await thread.exit();
    expect([stat.current, stat.byThread()]).toEqual([100, []]);
    stat.update(-100);
    expect(stat.current).toBe(0);
  });

  test('releaseOnExit drops it once, and before it can add to a later peak', async () => {
    const stat = declareStat('Stack', { releaseOnExit: true });
    const survivor = spawn();
    await survivor.run(update, 'Stack', 1);
    for (const end of ['exit', 'kill', 'exit']) {
      const thread = spawn();
      await thread.run(update, 'Stack', 100);
      await thread[end]();
    }
    await survivor.run(update, 'Stack', 50);
    expect([stat.current, stat.peak]).toEqual([51, 101]);
    await survivor.kill();
    expect(stat.current).toBe(0);
  });

  test('only the local part of a balance is dropped, also for a nested Worker', async () => {
    const stat = declareStat('Mixed');
    const outer = spawn();
    await outer.run(({ spawn }) =>
      spawn().run(({ hostStat }) => {
        hostStat('Mixed').update(3);
        hostStat('Mixed').updateLocal(40);
      }),
    );
    expect(stat.current).toBe(43);
    await outer.kill();
    expect(stat.current).toBe(3);
  });

  test('threads killed in the middle of updating leave nothing behind', async () => {
    const stat = declareStat('Killed', { releaseOnExit: true });
    for (let round = 0; round < 15; round++) {
      const gate = flags();
      const thread = spawn();
      thread.start(
        ({ hostStat, flags }, words, warmUp) => {
          const stat = hostStat('Killed');
          for (let i = 0; ; i++) {
            stat.update(i % 2 ? -6 : 7);
            if (i === warmUp) flags(words).set(0);
          }
        },
        gate.words,
        2 ** round * 16,
      );
      gate.wait(0);
      await thread.kill();
      expect(stat.current).toBe(0);
    }
  });
});
