// One short round of each benchmark, beside the real peers.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const main = fileURLToPath(new URL('../../bench/dist/main.js', import.meta.url));
const bench = (args) =>
  spawnSync(
    process.execPath,
    [main, '--rounds', '1', '--turn', '1', ...(Array.isArray(args) ? args : args.split(' '))],
    {
      encoding: 'utf8',
      timeout: 50_000,
    },
  );

test('the layer is measured against the FMA peak, under the name of the CPU and the versions', () => {
  const { status, stdout, stderr } = bench('layer --target native');
  expect([status, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/^CPU: .*\n.*Node \d+.*\n.*onnxruntime-node \d+/);
  expect(stdout).toMatch(/^\| 128x1536x384, \w+, 1 thread +(\| +[\d.]+ ){3}\| +\d+% \|$/m);
});

test("a model runs beside its target's peer, and the mean is over the cases that ran", ({ skip }) => {
  skip(!process.env.HEDDLE_TEST_DATA, 'Set HEDDLE_TEST_DATA to run this test.');
  const { status, stdout, stderr } = bench('models --only mnist --threads 1 --target wasm');
  expect([status, stderr]).toEqual([0, '']);
  expect(stdout).toContain('onnxruntime-web, ms');
  expect(stdout).toMatch(/^\| mnist-8 +(\| +[\d.]+ ){3}\| +\d+% \|\n\| Geometric mean, 1 of 1 /m);
});

test.for(['jobs', 'jobs-by-path'])('%s runs on each engine, with time and peak memory', (suite, { skip }) => {
  skip(!existsSync(`${process.env.HEDDLE_TEST_DATA}/hub`), 'Set HEDDLE_TEST_DATA, with its hub, to run this test.');
  const { status, stdout, stderr } = bench([suite, '--only', 'stories-260k fp32']);
  expect([status, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/^\| stories-260k fp32: .* tokens each (\| +[\d.]+ ){7}\|\n\| Geometric mean, 1 of 1 /m);
});

test('the server is loaded on each engine', ({ skip }) => {
  skip(!process.env.HEDDLE_TEST_DATA, 'Set HEDDLE_TEST_DATA to run this test.');
  const { status, stdout, stderr } = bench('serve --only mobilenet');
  expect([status, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/^\| mobilenet-v2, binary (\| +[\d.]+ ){5}(\| +\d+ to \d+ ){2}\|$/m);
});

test('a kernel runs beside onnxruntime in its layout, and beside its baseline', () => {
  const { status, stdout, stderr } = bench('kernels --only 14x14x576,chain --threads 1 --target native');
  expect([status, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/^\| depthwise 3x3 14x14x576 \| +[\d.]+ .s \| +[\d.]+ \| +\d+% \| +[\d.]+ .s \| +[\d.]+ \|/m);
  expect(stdout).toMatch(/^\| chain of 8 .* met one kernel \(1\); \w+ within 1.5x a copy \([\d.]+x /m);
});

test('tasking has a figure for each pool, and one beside itself', () => {
  const { status, stdout, stderr } = bench('tasking --only round,start,threads');
  expect([status, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(/^\| 2 workers +\| +Heddle \| +piscina \| +Ratio \| +tinypool \|/m);
  expect(stdout).toMatch(/^\| round trip +\| +[\d.]+ .s (\| +[\d.]+ .s \| +[\d.]+ ){2}\| +ratio 5/m);
  expect(stdout).toMatch(/^\| start to first result +\| +[\d.]+ ms /m);
  expect(stdout).toMatch(/^\| 1 ms loop on two threads .* one thread /m);
});

test.for(['nosuch', '--only nosuch', '--without nosuch', '--threads nosuch', 'layer --target nosuch'])(
  '%s is one line of error',
  (args) => {
    expect(bench(args)).toMatchObject({ status: 1, stderr: expect.stringMatching(/^bench: .*nosuch.*\n$/) });
  },
);
