import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { declareStat, hostStat, listenToChanges, track, untrack } from '@heddle/mem-stats';
import { expect, test } from 'vitest';
import { spawn } from './fixtures/threads.js';

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');

async function collectUntil(isDone) {
  for (let round = 0; round < 200 && !isDone(); round++) {
    gc();
    await setImmediate();
  }
}

test('a buffer counts until it is collected, and a view that outlives the tracked one keeps it counted', async () => {
  const stat = declareStat('Collected');
  const kept = [];
  (() => {
    track(new ArrayBuffer(1000), { stat });
    track(new SharedArrayBuffer(200), { stat });
    kept.push(track(new Uint8Array(4000), { stat }).subarray(0, 1));
    // Its bytes must not come off a second time when it is collected.
    untrack(track(new ArrayBuffer(30), { stat }));
  })();
  expect(stat.current).toBe(5200);
  await collectUntil(() => stat.current <= 4000);
  expect(stat.current).toBe(4000);
  kept.pop();
  await collectUntil(() => stat.current <= 0);
  expect([stat.current, stat.peak]).toEqual([0, 5230]);
});

test('a buffer counts once, at its latest size, in Allocated by default, and listeners hear its label', () => {
  const stat = hostStat('Allocated');
  const listener = listenToChanges();
  const buffer = new ArrayBuffer(64, { maxByteLength: 128 });
  const view = new DataView(buffer, 8, 8);
  expect(track(view, { label: 'a' })).toBe(view);
  track(buffer, { label: 'a' });
  buffer.resize(128);
  track(buffer, { label: 'b' });
  expect([stat.current, stat.peak]).toEqual([128, 128]);
  expect([untrack(view), untrack(buffer), stat.current]).toEqual([true, false, 0]);
  expect(listener.stop().changes.map(({ delta, label }) => `${delta} ${label}`)).toEqual([
    '64 a',
    '-64 a',
    '128 b',
    '-128 b',
  ]);
});

test('what a killed Worker tracked comes off', async () => {
  const stat = declareStat('Killed');
  const thread = spawn();
  await thread.run(({ track, hostStat, state }) => {
    state.kept = track(new ArrayBuffer(500), { stat: hostStat('Killed') });
  });
  expect(stat.current).toBe(500);
  await thread.kill();
  expect(stat.current).toBe(0);
});

test('bad input is refused by name, and a tracked buffer stays counted', () => {
  const stat = declareStat('Refused');
  const buffer = track(new ArrayBuffer(8), { stat });
  expect(() => track({ byteLength: 8 })).toThrow(/buffer for track\(\)/);
  expect(() => untrack(null)).toThrow(/buffer for untrack\(\)/);
  for (const options of ['label', null, stat]) expect(() => track(buffer, options)).toThrow(/second argument/);
  expect(() => track(buffer, { stat: 'Allocated' })).toThrow(/stat for track\(\)/);
  expect(() => track(buffer, { label: 1 })).toThrow(/label for track\(\)/);
  expect([stat.current, untrack(buffer)]).toEqual([8, true]);
});

test("arrayBuffers holds this thread's SharedArrayBuffers but no WebAssembly memory, as the README says", () => {
  const growthBy = (make) => {
    const before = process.memoryUsage().arrayBuffers;
    const made = make();
    return Math.round((process.memoryUsage().arrayBuffers - before) / made.byteLength) > 0;
  };
  expect(growthBy(() => new SharedArrayBuffer(2 ** 26))).toBe(true);
  expect(growthBy(() => new WebAssembly.Memory({ initial: 1024 }).buffer)).toBe(false);
});
