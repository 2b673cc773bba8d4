import { availableTargets } from '@heddle/xnn-fusion';
import { execFile, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** What a fixture printed. It must exit 0 by itself, with nothing on stderr. */
async function outputOf(name, { args = [], flags = [], wrapper = [], target = '' } = {}) {
  const fixture = fileURLToPath(new URL(`fixtures/${name}.js`, import.meta.url));
  const [command, ...rest] = [...wrapper, process.execPath, ...flags, fixture, ...args];
  const env = { ...process.env, HEDDLE_TARGET: target };
  const { stdout, stderr } = await promisify(execFile)(command, rest, { env, timeout: 170_000 });
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

test.skipIf(availableTargets().length === 1).each([
  ['without koffi', { args: ['no-koffi'] }, /koffi did not load \(Cannot find module/],
  ['under --no-addons', { flags: ['--no-addons'] }, /koffi did not load/],
  ['where executable memory is refused', { args: ['no-exec'] }, /refuses executable memory/],
])('%s it falls back to WebAssembly, and says why', async (_, options, reason) => {
  expect(await outputOf('fallback', options)).toEqual({
    name: 'wasm',
    reason: expect.stringMatching(reason),
    available: ['wasm'],
    values: [512],
    forced: 'UNAVAILABLE',
  });
});

test.skipIf(spawnSync('taskset', ['-V']).status !== 0).each(availableTargets())(
  'an execution on %s leaves the event loop free with one CPU',
  async (target) => {
    const [, cpu] = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'));
    expect(await outputOf('event-loop', { wrapper: ['taskset', '-c', cpu], target })).toEqual({ turnedMidRun: true });
  },
);

test('tensors and functions that are never disposed are freed when they are collected', async () => {
  expect(await outputOf('abandoned', { flags: ['--expose-gc'] })).toEqual({ leaked: 0, kept: [1, 2, 3, 4] });
});

test(
  '25 rounds of four Workers, half of them terminated in mid-run, leave memory level',
  { timeout: 180_000 },
  async () => {
    const rounds = await outputOf('worker-rounds', { args: [availableTargets().join()], flags: ['--expose-gc'] });
    expect(rounds.map(({ allocated, reserved }) => allocated + reserved)).toEqual(Array(25).fill(0));
    // A round's heaps hold over 12 MiB, so the 15 rounds between these would add 180 MiB if they stayed.
    const least = (from) => Math.min(...rounds.slice(from, from + 5).map(({ rss }) => rss));
    expect(least(20) - least(5)).toBeLessThan(90 * 2 ** 20);
  },
);

test('a process may exit while its workers are still loading', async () => {
  for (const delay of [20, 40, 60, 80, 100, 130])
    expect(await outputOf('early-exit', { args: [String(delay)] })).toBe('leaving');
});
