import { spawnSync } from 'node:child_process';
import { sharedBlock } from '@heddle/per-thread';
import { expect, test } from 'vitest';
import { inProcess } from './fixtures/process.js';
import { spawn } from './fixtures/threads.js';

const MIB = 2 ** 20;

test('importing adds little to arrayBuffers and external, in the main thread and in Workers', () => {
  const usages = inProcess(async ({ load, spawn }) => {
    const measure = ({ counter }) => (counter('c').add(), process.memoryUsage());
    // This Worker starts before the import, so it makes a registry of its own.
    const older = await spawn().run(measure);
    const main = measure(await load());
    return [older, main, await spawn().run(measure)];
  });
  expect(usages.map(({ arrayBuffers, external }) => Math.max(arrayBuffers, external) < 16 * MIB)).toEqual([
    true,
    true,
    true,
  ]);
});

test.runIf(process.platform === 'linux')('it imports and counts within 2 GiB of address space', () => {
  const script = "import('@heddle/per-thread').then(({ counter }) => (counter('c').add(3), counter('c').total()))";
  const command = ['-c', 'ulimit -v 2097152 && exec "$@"', 'sh', process.execPath, '-e', `${script}.then(console.log)`];
  const env = { ...process.env, MALLOC_ARENA_MAX: '2', NO_COLOR: '1', FORCE_COLOR: undefined };
  const { stdout, stderr } = spawnSync('sh', command, { cwd: new URL('.', import.meta.url), env, encoding: 'utf8' });
  expect(stdout, stderr).toBe('3\n');
});

test("a block's view can be sent to another thread, and waited on", async () => {
  const { i32 } = sharedBlock('sent', 8);
  const woken = Atomics.waitAsync(i32, 0, 0).value;
  const thread = spawn();
  await thread.run((_, words) => (Atomics.store(words, 0, words.length), Atomics.notify(words, 0)), i32);
  expect([await woken, i32[0]]).toEqual(['ok', 2]);
  await thread.exit();
});
