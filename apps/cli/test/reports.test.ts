import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { expectMistake, folderWith, heddle, heddleJson } from './support/heddle.js';
import { layers, LONG_NAME, model, node, port } from './support/models.js';

describe.concurrent('inspect', () => {
  const folder = folderWith({
    'm.onnx': layers,
    'cut.onnx': layers.subarray(0, 900),
    'exotic.onnx': model({
      domains: { acme: 1 },
      nodes: [node('acme:Spell', ['words'], ['a']), node('Levitate', ['a'], ['b']), node('Relu', ['b'], ['y'])],
      inputs: { words: port(['n'], 'complex64') },
      outputs: { y: port([2]) },
    }),
    'pool.onnx': model({
      nodes: [node('MaxPool', ['x'], ['y'], { kernel_shape: [4] })],
      inputs: { x: port([1, 1, '']) },
      outputs: { y: port() },
    }),
  });

  test('gives the ports, the operators and the plan for the sizes asked for, with names whole', async () => {
    const { inputs, outputs, operators, unsupported, plan } = await heddleJson(
      'inspect m.onnx --dim batch=32 --target wasm',
      folder,
    );
    expect([inputs, outputs]).toEqual(['x', 'y'].map((name) => [{ name, type: 'float32', shape: ['batch', 64] }]));
    expect([operators[0], unsupported]).toEqual([{ name: 'MatMul', count: 2 }, []]);
    expect(plan).toMatchObject({
      target: { name: 'wasm' },
      kernelCount: 2,
      weightBytes: 64 * 64 * 4,
      scratchBytes: 32 * 64 * 4,
    });
    expect(plan.stages[0].kernels[0].origins).toContain(LONG_NAME);
  });

  test('fits its tables to 100 columns, and keeps both ends of a name', async () => {
    const { stdout } = await heddle('inspect m.onnx', folder);
    const rows = stdout.split('Fused kernels\n')[1].split('\n');
    expect(Math.max(...rows.map(({ length }) => length))).toBe(100);
    expect(rows[1]).toMatch(/make_\/encoder.*….*\/hidden \+1$/);
  });

  test('describes a model that cannot run, lists all that it lacks, and fails', async () => {
    const { status, stdout, stderr } = await heddle('inspect exotic.onnx', folder);
    expect(stdout).toMatch(/Inputs\n {2}words {2}complex64 {2}\[n]\n\nOutputs\n {2}y {2}float32 {2}\[2]/);
    expect(stdout).toContain('Levitate 1, Relu 1, acme.Spell 1');
    expect(stdout).toMatch(/Unsupported\n {2}Levitate .*\n {2}acme\.Spell .*\n {2}the input "words".*complex64/);
    expect([status, stderr]).toEqual([1, 'heddle: The model cannot run. It needs 3 unsupported features.\n']);
  });

  test('says which flag to give if a free size cannot be 1', async () => {
    expect(await heddleJson('inspect pool.onnx', folder)).toMatchObject({
      plan: null,
      note: expect.stringContaining('--shape x=1x1xN'),
    });
    expect((await heddleJson('inspect pool.onnx --shape x=1x1x9', folder)).plan.inputs[0].shape).toEqual([1, 1, 9]);
  });

  test('refuses a damaged model', async () => {
    expectMistake(await heddle('inspect cut.onnx --json', folder), /cut\.onnx: it is truncated/);
  });
});

describe.concurrent('profile', () => {
  const spansIn = (file) => JSON.parse(readFileSync(file, 'utf8')).traceEvents.map(({ name }) => name);

  test('writes the trace and the report, and ranks the kernels', async () => {
    const folder = folderWith({ 'my net.onnx': layers });
    const { kernels, trace, report } = await heddleJson(
      ['profile', 'my net.onnx', '--dim', 'batch=256', '-o', 'out'],
      folder,
    );
    expect(readdirSync(path.join(folder, 'out')).sort()).toEqual(['report.html', 'trace.json']);
    expect(kernels).toHaveLength(2);
    expect(kernels[0].share + kernels[1].share).toBeCloseTo(1);
    expect(kernels[0].ms).toBeGreaterThanOrEqual(kernels[1].ms);
    expect(kernels[0].gflops * kernels[0].ms * 1e6).toBeGreaterThan(2 * 256 * 64 * 64 - 1);
    expect(spansIn(trace)).toEqual(expect.arrayContaining(['load the model', kernels[0].name]));
    expect(readFileSync(report, 'utf8')).toMatch(/<title>[^<]*my net\.onnx/);
  });

  test('--warm leaves loading out', async () => {
    const folder = folderWith({ 'm.onnx': layers });
    const { stdout } = await heddle('profile m.onnx --warm --runs 2 --top 1', folder);
    expect(stdout.match(/^ +[\d.]+ ms +\d+% /gm)).toHaveLength(1);
    const spans = spansIn(path.join(folder, 'trace.json'));
    expect([spans.includes('run'), spans.includes('load the model')]).toEqual([true, false]);
  });
});

describe.concurrent('doctor', () => {
  test('tells the cores and the best target, and checks it', async () => {
    const result = await heddleJson('doctor', undefined, { HEDDLE_THREAD_POOL_SIZE: '', HEDDLE_TARGET: '' });
    expect(result).toMatchObject({
      node: process.versions.node,
      checkPassed: true,
      target: { name: result.availableTargets[0] },
    });
    expect(result.cores.usable).toBeGreaterThan(0);
    expect(result.cores.usable).toBeLessThanOrEqual(availableParallelism());
  });

  test('names the variables that decide them', async () => {
    const { stdout } = await heddle('doctor', undefined, { HEDDLE_THREAD_POOL_SIZE: '3', HEDDLE_TARGET: 'wasm' });
    expect(stdout).toMatch(/^Cores +3 usable of \d+ \(set by HEDDLE_THREAD_POOL_SIZE\)$/m);
    expect(stdout).toMatch(/^Target +wasm, 3 threads \(set by HEDDLE_TARGET\)$/m);
  });
});

describe.concurrent('the command line', () => {
  test('--help lists the commands, and --version gives the version', async () => {
    const { status, stdout } = await heddle('--help');
    expect([status, stdout.match(/(?<=^ {2})\w+(?= \[options)/gm)]).toEqual([
      0,
      ['inspect', 'run', 'compile', 'bench', 'profile', 'serve', 'ocr', 'doctor'],
    ]);
    const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
    expect(await heddle('--version')).toMatchObject({ status: 0, stdout: `${version}\n` });
    expect(await heddleJson('--version')).toEqual({ version });
  });

  test.for([
    ['inspcet', /unknown command 'inspcet'.*Did you mean inspect/],
    ['run', /missing required argument 'model'/],
    ['bench m.onnx --dim batch', /--dim.*batch=8/],
    ['bench m.onnx --runs 3 --time 1', /cannot be used with/],
    ['run m.onnx --std 0', /--std.*cannot be 0/],
  ])('%s is refused in one line', async ([args, message]) => {
    expectMistake(await heddle(args), message);
  });
});
