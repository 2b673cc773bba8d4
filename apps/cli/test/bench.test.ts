import { spawnSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { latencyOf } from '../dist/bench/latency.js';
import { measure } from '../dist/bench/measure.js';
import { bin, execute, expectMistake, folderWith, heddle, heddleJson } from './support/heddle.js';
import { echo, layers, model, node, port } from './support/models.js';

const require = createRequire(import.meta.url);
const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux');

test('percentiles are interpolated', () => {
  expect(latencyOf([100, 0, 20, 10, 30])).toEqual({
    min: 0,
    p50: 20,
    p90: expect.closeTo(72),
    p99: expect.closeTo(97.2),
    max: 100,
    mean: 32,
  });
});

test('two engines take turns, each going first as often, and get the same count of runs', async () => {
  let order = '';
  const times = await measure([() => (order += 'a'), () => (order += 'b')], { runs: 6, time: 1 });
  expect(times.map(({ length }) => length)).toEqual([6, 6]);
  // Each turn begins with a run that is not timed.
  expect(order).toBe('aabbbbaa'.repeat(3));
});

describe.concurrent('bench', () => {
  const folder = folderWith({ 'm.onnx': layers });

  test('reports latency, throughput and memory for the sizes, threads and target asked for', async () => {
    const result = await heddleJson(
      'bench m.onnx --dim batch=512 --threads 1 --target wasm --runs 20 --warmup 1 --sync',
      folder,
    );
    expect(result).toMatchObject({
      runs: 20,
      threads: 1,
      target: { name: 'wasm' },
      inputs: [{ shape: [512, 64], source: 'seeded' }],
    });
    const { min, p50, p90, p99, max, mean } = result.latencyMs;
    expect([0, min, p50, p90, p99, max]).toEqual([0, min, p50, p90, p99, max].sort((a, b) => a - b));
    expect(result.runsPerSecond).toBeCloseTo(1000 / mean);
    expect(result.peakMemory.tensorBytes).toBeGreaterThan(2 * 512 * 64 * 4);
  });

  test.skipIf(!hasScript)("draws a bar on a terminal's stderr, and clears it (needs util-linux's script)", async () => {
    const command = '"$NODE" "$BIN" bench m.onnx --time 0.5 --warmup 0 > result.txt; echo END; cat result.txt';
    const { stdout } = await execute('script', ['-qec', command, '/dev/null'], folder, {
      NODE: process.execPath,
      BIN: bin,
      TERM: 'xterm',
      SHELL: '/bin/sh',
    });
    const [terminal, result] = stdout.split('END');
    expect(new Set(terminal.match(/Measuring \[[=-]+] \d+%/g)).size).toBeGreaterThan(2);
    expect(terminal).toContain('\x1b[2K');
    expect(result).toMatch(/^Note +Free sizes were taken as 1\. Set them with --dim batch=N\./m);
    expect(result).toMatch(/^Latency +p50 [\d.]+ ms, p90/m);
    expect(result).not.toContain('Measuring');
  });
});

describe.concurrent('--compare', () => {
  function projectWith(bytes) {
    const folder = folderWith({ 'm.onnx': bytes });
    mkdirSync(path.join(folder, 'node_modules'));
    symlinkSync(
      path.dirname(require.resolve('onnxruntime-node/package.json')),
      path.join(folder, 'node_modules/onnxruntime-node'),
      'junction',
    );
    return folder;
  }

  test("checks the project's onnxruntime-node, and gives the ratio of the medians", async () => {
    const { latencyMs, compare } = await heddleJson('bench m.onnx --compare --runs 12 --warmup 0', projectWith(layers));
    expect(compare).toMatchObject({ version: require('onnxruntime-node/package.json').version, runs: 12 });
    expect(compare.difference).toBeLessThan(1e-3);
    expect(compare.speedup).toBe(compare.latencyMs.p50 / latencyMs.p50);
  });

  test('--starts times both engines from a new process', async () => {
    const { starts, compare } = await heddleJson(
      'bench m.onnx --compare --starts 2 --runs 1 --warmup 0',
      projectWith(layers),
    );
    expect([starts.count, compare.starts.count]).toEqual([2, 2]);
    expect(Math.min(starts.ms.min, compare.starts.ms.min)).toBeGreaterThan(0);
    expect(compare.startSpeedup).toBe(compare.starts.ms.p50 / starts.ms.p50);
  });

  test('--starts says which engine failed in a new process', async () => {
    const real = JSON.stringify(require.resolve('onnxruntime-node'));
    const standIn = `if (process.send) throw new Error('No binary.'); module.exports = require(${real});`;
    const folder = folderWith({ 'm.onnx': layers, 'node_modules/onnxruntime-node/index.js': standIn });
    const run = await heddle('bench m.onnx --compare --starts 1 --runs 1 --warmup 0', folder);
    expectMistake(run, /onnxruntime-node failed in a new process: No binary/);
  });

  test('feeds it float16 and int64 too', async () => {
    const folder = projectWith(echo({ a: port([4], 'float16'), b: port([4], 'int64') }));
    const { stdout } = await heddle('bench m.onnx --compare --starts 1 --runs 1 --warmup 0', folder);
    expect(stdout.match(/^New process +[\d.]+ ms from import to first result/gm)).toHaveLength(2);
    expect(stdout).toMatch(/^Results +are identical$/m);
    expect(stdout).toMatch(/^Ratio +Heddle is [\d.]+ times as fast/m);
  });

  test('times nothing if the results differ', async () => {
    // Each engine has its own approximation, so they differ in the last bits.
    const erf = model({ nodes: [node('Erf', ['x'], ['y'])], inputs: { x: port([999]) }, outputs: { y: port([999]) } });
    const run = await heddle('bench m.onnx --compare --warmup 0 --tolerance 1e-12', projectWith(erf));
    expectMistake(run, /disagree: "y" differs by .*raise --tolerance/);
  });

  test('says when it is not installed', async () => {
    expectMistake(
      await heddle('bench m.onnx --compare', folderWith({ 'm.onnx': layers })),
      /not installed in .*npm install onnxruntime-node/,
    );
  });

  test('says when it has been overridden with Heddle', async () => {
    const standIn = `module.exports = require(${JSON.stringify(require.resolve('@heddle/onnx'))});`;
    const folder = folderWith({ 'm.onnx': layers, 'node_modules/onnxruntime-node/index.js': standIn });
    expectMistake(await heddle('bench m.onnx --compare --warmup 0', folder), /is Heddle itself/);
  });
});
