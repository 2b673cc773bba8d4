import { availableTargets } from '@heddle/xnn-fusion';
import { execFile, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** What a fixture printed. It must exit 0 by itself, with nothing on stderr but a `warning`. */
async function outputOf(
  name,
  { args = [], flags = [], wrapper = [], target = '', heapBytes = '', warning = /^$/ } = {},
) {
  const fixture = fileURLToPath(new URL(`fixtures/${name}.js`, import.meta.url));
  const [command, ...rest] = [...wrapper, process.execPath, ...flags, fixture, ...args];
  const env = { ...process.env, HEDDLE_TARGET: target, HEDDLE_HEAP_BYTES: heapBytes };
  const { stdout, stderr } = await promisify(execFile)(command, rest, { env, timeout: 170_000 });
  expect(stderr).toMatch(warning);
  return JSON.parse(stdout);
}

test.skipIf(availableTargets().length === 1).each([
  ['without koffi', { args: ['no-koffi'] }, /koffi did not load \(Cannot find module/],
  ['under --no-addons', { flags: ['--no-addons'] }, /koffi did not load/],
  ['where executable memory is refused', { args: ['no-exec'] }, /refuses executable memory/],
])('%s it falls back to WebAssembly, and says why', async (_, options, reason) => {
  const warning = new RegExp(`^.*HEDDLE_FALLBACK.*${reason.source}.*\\n.*--trace-warnings.*\\n$`);
  expect(await outputOf('fallback', { ...options, warning })).toEqual({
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

test('the WebAssembly target never loads koffi, so a Worker may be terminated during its first run', async () => {
  expect(await outputOf('first-run', { target: 'wasm' })).toEqual({ value: 512, hasKoffi: false });
});

test.skipIf(availableTargets().length === 1)('trimHeap() gives back the memory of disposed tensors', async () => {
  const { freed, values } = await outputOf('trim');
  expect(freed).toBeGreaterThan(200);
  expect(values).toEqual([-1]);
});

const exhausted = (message) => ({ code: 'RESOURCE_EXHAUSTED', message: expect.stringMatching(message) });

test('a full heap names what did not fit, the limit and the cure', async () => {
  expect(await outputOf('full-heap', { args: ['40'], heapBytes: String(2 ** 26) })).toEqual(
    exhausted(/no room for 40 MiB .* of its 64 MiB in use\. HEDDLE_HEAP_BYTES sets that limit.*dispose\(\)/),
  );
});

test('loops that forget dispose() run on in a small heap, and what they can still reach keeps its elements', async () => {
  const args = ['synchronous', 'asynchronous', 'thunk'];
  expect(await outputOf('forgetful', { args, heapBytes: String(2 ** 26) })).toEqual({
    synchronous: { values: [100, 300, 500, 600].map((value) => [value, value]), view: [1, 1], microtasks: 0 },
    asynchronous: [300, 300],
    thunk: [2, 2],
    exposesGc: false,
  });
});

test('forgotten results are freed long before a large heap is full', async () => {
  expect((await outputOf('forgetful', { args: ['peak'] })).peak).toBeLessThan(300);
});

test('a heap that is full of reachable results says how many are undisposed, and the three cures', async () => {
  const { hoarding } = await outputOf('forgetful', { args: ['hoarding'], heapBytes: String(2 ** 26) });
  const counts = `${hoarding.results} result\\(s\\) and 1 other tensor\\(s\\) are undisposed`;
  expect(hoarding).toMatchObject(exhausted(new RegExp(` ${counts}.*dispose\\(\\).*\\{ out \\}.*scope\\(\\)`)));
});

test.skipIf(process.platform !== 'linux' || process.arch !== 'x64')(
  'a limit on virtual memory is named, and the cure that the message gives works',
  async () => {
    const wrapper = ['sh', '-c', `ulimit -v ${4 * 2 ** 20} && exec "$@"`, 'sh'];
    const flags = ['--disable-wasm-trap-handler'];
    expect(await outputOf('full-heap', { wrapper, args: ['1'] })).toEqual(
      exhausted(/10 GiB.*`ulimit -v`.*--disable-wasm-trap-handler/),
    );
    expect(await outputOf('full-heap', { wrapper, flags, args: ['1'] })).toEqual({ last: 2 });
    expect(await outputOf('full-heap', { wrapper, flags, args: ['2047'] })).toEqual(
      exhausted(/heap is full.*refused to reserve more.*`ulimit -v`/),
    );
  },
);
