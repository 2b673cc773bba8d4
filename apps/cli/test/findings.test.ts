// What profiles say of real sessions, whether the command, startProfile() or the register entry takes them.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { startProfile } from '@heddle/profiler';
import { expect, test, vi } from 'vitest';
import { bin, execute, folderWith, heddleJson } from './support/heddle.js';
import { layers, model, node, port, stored } from './support/models.js';

vi.stubEnv('HEDDLE_THREAD_POOL_SIZE', '2');

/** The parts of one kind that a report's page is drawn from. */
const partsIn = (file, kind) =>
  Array.from(readFileSync(file, 'utf8').matchAll(/<script type="application\/json">(.*?)<\/script>/g), ([, json]) =>
    JSON.parse(json),
  ).filter((part) => part.kind === kind);

const zeros = (...dims) => new Tensor('float32', new Float32Array(dims.reduce((a, b) => a * b)), dims);

async function profileOf(bytes, feeds, options) {
  using profile = startProfile();
  await using session = await InferenceSession.create(bytes, options);
  for (const feed of feeds) await session.run(feed);
  return profile.stop();
}

test.concurrent.for(['', ' --warm'])('the report and "profile%s" rank the same kernels of one run', async (flag) => {
  // Det has no kernel, so it is interpreted.
  const mixed = model({
    nodes: [node('MatMul', ['x', 'x'], ['a']), node('Det', ['a'], ['b']), node('Softmax', ['a'], ['y'])],
    inputs: { x: port([64, 64]) },
    outputs: { y: port(), b: port() },
  });
  const { kernels, findings, report, target } = await heddleJson(
    `profile m.onnx --runs 4${flag}`,
    folderWith({ 'm.onnx': mixed }),
  );
  const [{ values: rows }] = partsIn(report, 'kernels');
  expect(rows.map(({ name, ns }) => [name, ns / 1e6])).toEqual(kernels.map(({ name, ms }) => [name, ms]));
  expect(rows.map(({ count }) => count)).toEqual(kernels.map(() => 1));
  expect(rows.map(({ category }) => category)).toContain('onnx-operators.interpreted');
  expect(partsIn(report, 'summary')[0]).toMatchObject({
    kernelRuns: '4 warm runs',
    findings: findings.map((text) => ({ text })),
  });
  expect(findings.join()).toContain(`The slowest kernel is \`${kernels[0].name}\``);
  expect(readFileSync(report, 'utf8')).toContain(`<title>m.onnx on ${target.name}, ${flag ? 4 : 5} runs</title>`);
});

test.concurrent('the register entry gives the same title and findings', async () => {
  const folder = folderWith({ 'm.onnx': layers });
  const register = new URL('../../../packages/profiler/dist/bundle/register.js', import.meta.url).href;
  const args = ['--import', register, bin, 'run', 'm.onnx', '--seed', '1', '--target', 'wasm'];
  expect((await execute(process.execPath, args, folder)).status).toBe(0);
  const report = path.join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.html')),
  );
  expect(readFileSync(report, 'utf8')).toContain('<title>heddle.js: m.onnx on wasm, 1 run</title>');
  expect(partsIn(report, 'summary')[0].findings).toContainEqual({
    text: 'Kernels ran on WebAssembly, which is slower than native code: set by the target option.',
    isWarning: true,
  });
});

test('each stage of a first run has an event', async () => {
  const trace = await profileOf(layers, [{ x: zeros(8192, 64) }]);
  const stages = trace.events.filter(({ domain }) => domain !== 'tasking').map(({ op, label }) => `${op} ${label}`);
  expect(stages).toEqual(
    expect.arrayContaining([
      ...['load', 'target', 'run', 'build-graph', 'compile', 'codegen'].map((op) => `${op} model`),
      'load pack weights',
      'codegen generate a kernel',
      'warm-up start the workers',
    ]),
  );
});

test('compiles are put down to the input whose size changes', async () => {
  // A Fourier transform is compiled for one length.
  const spectrum = model({
    nodes: [node('DFT', ['past'], ['a']), node('Mul', ['a', 'gain'], ['y'])],
    inputs: { gain: port([1]), past: port([1, 'length', 1]) },
    outputs: { y: port() },
  });
  const feeds = [2, 3, 4, 5, 6, 7].map((length) => ({ gain: zeros(1), past: zeros(1, length, 1) }));
  expect((await profileOf(spectrum, feeds)).findings()).toContain(
    '`model` had 6 compiles for 6 runs, because `past` changes.',
  );
});

test('compiles are put down to the value that is compiled in', async () => {
  const resize = model({
    nodes: [node('Resize', ['x', '', 'scales'], ['y'])],
    inputs: { scales: port([1]) },
    outputs: { y: port() },
    initializers: [stored('x', zeros(4))],
  });
  const feeds = [2, 3, 3].map((scale) => ({ scales: new Tensor('float32', [scale], [1]) }));
  expect((await profileOf(resize, feeds)).findings()).toContain(
    '`model` had 2 compiles for 3 runs, because the value of `scales` changes.',
  );
});
