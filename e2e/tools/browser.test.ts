// The browser builds of the packed @heddle/onnx and @heddle/xnn-fusion, bundled as a user would, in Chromium.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { Tensor } from '@heddle/onnx';
import { readTensor } from '@heddle/onnx/tools';
import { build } from 'esbuild';
import { beforeAll, describe, expect } from 'vitest';
import { bytesOf, external, model, node, stored } from '../../packages/onnx/test/support/writer.js';
import { install } from '../test/support/pack.js';
import { expectClose, ISOLATED, open, PAGES, test } from './support/browser.js';

/* global ort, xnn, Worker, wrongIn */

const testData = process.env.HEDDLE_TEST_DATA;
const weights = new Tensor('float32', [1, 2, 3, 4], [2, 2]);
const product = (initializer) =>
  model({
    inputs: { x: { type: 'float32', dims: ['rows', 2] } },
    outputs: { y: { type: 'float32', dims: ['rows', 2] } },
    initializers: [initializer],
    nodes: [node('MatMul', ['x', 'w'], ['y'])],
  });
const keptIn = (location) => product(stored('w', weights, ...external({ location })));

/** x to the ninth power, as a matrix, which is long work. */
const square = { type: 'float32', dims: ['n', 'n'] };
const power = model({
  inputs: { x: square },
  outputs: { x8: square },
  nodes: Array.from({ length: 8 }, (_, i) => node('MatMul', [i ? `x${i}` : 'x', 'x'], [`x${i + 1}`])),
});

/**
 * `wrongIn` runs that model and counts the wrong elements. Its `x` moves each row on by one and doubles it, so all of the
 * result is known.
 */
const HELPERS = `
  export async function wrongIn(session, n, options) {
    const x = new Float32Array(n * n);
    for (let i = 0; i < n; i++) x[i * n + ((i + 1) % n)] = 2;
    const { x8 } = await session.run({ x: new ort.Tensor('float32', x, [n, n]) }, options);
    let wrong = n * n - x8.data.length;
    x8.data.forEach((value, at) => (wrong += value !== (at % n === (Math.floor(at / n) + 9) % n ? 512 : 0)));
    return wrong;
  }`;

let files, bundle;
beforeAll(async () => {
  const project = await install('@heddle/onnx');
  const imports = `import * as ort from '@heddle/onnx'; import * as xnn from '@heddle/xnn-fusion'; export { ort, xnn };`;
  const stdin = { contents: imports + HELPERS, resolveDir: project };
  bundle = await build({ stdin, bundle: true, format: 'esm', minify: true, outdir: project, write: false });
  files = {
    '/heddle.js': bundle.outputFiles[0].contents,
    '/product.onnx': product(stored('w', weights)),
    '/parts/product.onnx': keptIn('my weights.bin'),
    '/parts/my%20weights.bin': bytesOf(weights.data),
    '/parts/climbs.onnx': keptIn('../product.onnx'),
    '/parts/page.onnx': keptIn('page.bin'),
    '/parts/page.bin': '<!doctype html><title>Home</title>',
    '/power.onnx': power,
    '/service-worker.js': `import { ort, wrongIn } from '/heddle.js';
      onmessage = ({ source }) => ort.InferenceSession.create('/power.onnx')
        .then((session) => wrongIn(session, 300)).catch(String).then((wrong) => source.postMessage([crossOriginIsolated, wrong]));`,
  };
});

const openPage = (headers = {}, folders = {}) => open({ files, folders, headers }, '/heddle.js');

test('both packages are one file of under 300 kB gzipped', () => {
  expect([bundle.outputFiles.length, bundle.warnings]).toEqual([1, []]);
  expect(gzipSync(bundle.outputFiles[0].contents).length).toBeLessThan(300_000);
});

test('a model comes from a URL or bytes, and its weights from beside it or from the externalData option', async () => {
  const { page, paths } = await openPage();
  const results = await page.evaluate(async () => {
    const bytesAt = async (url) => (await fetch(url)).arrayBuffer();
    const [bare, data] = [await bytesAt('/parts/product.onnx'), '/parts/my weights.bin'];
    const given = (data) => [bare, { externalData: [{ path: './my weights.bin', data }] }];
    const results = [];
    for (const args of [
      ['product.onnx', { executionProviders: ['webgpu', 'wasm'] }],
      [new Uint8Array(await bytesAt('/product.onnx'))],
      ['/parts/product.onnx?version=1/2'],
      [bare, { externalData: [data] }],
      given(data),
      given(await bytesAt(data)),
      given(await (await fetch(data)).blob()),
    ]) {
      const session = await ort.InferenceSession.create(...args);
      const { y } = await session.run({ x: new ort.Tensor('float32', [1, 10], [1, 2]) });
      results.push([...y.data]);
      await session.release();
    }
    return results;
  });
  expect(results).toEqual(Array(7).fill([31, 42]));
  expect(paths.filter((name) => !(name in files))).toEqual(['/']);
});

test('what cannot be loaded is refused with its cause', async () => {
  const { page } = await openPage();
  const refusal = (...args) =>
    page.evaluate((...args) => ort.InferenceSession.create(...args).catch((e) => `${e.code}: ${e.message}`), ...args);
  expect(await refusal('/missing.onnx')).toMatch(/^NOT_FOUND: .*\/missing\.onnx.*status 404/);
  expect(await refusal('/')).toMatch(/^INVALID_ARGUMENT: .*an HTML page/);
  expect(await refusal('/parts/page.onnx')).toMatch(/^INVALID_ARGUMENT: .*"page.bin": it is an HTML page/);
  expect(await refusal('/product.onnx', { externalData: [{ path: 'w', data: {} }] })).toMatch(
    /a string, bytes or a Blob/,
  );
  expect(await refusal(`data:,${'x'.repeat(9000)}`)).toMatch(/^INVALID_ARGUMENT: Cannot load the model data:,\.\.\.: /);
  expect(await refusal('/parts/climbs.onnx')).toMatch(/^INVALID_ARGUMENT: .*inside the model's folder/);
  expect(await refusal('/product.onnx', { executionProviders: ['webgpu'] })).toMatch(/^UNAVAILABLE: .*Add 'wasm'/);
  expect(await refusal('/product.onnx', { cacheDirectory: 'cache' })).toMatch(/^UNIMPLEMENTED: .*cacheDirectory/);
  expect(await refusal('/product.onnx', { target: 'avx2' })).toMatch(/avx2.*wasm/);
  await page.setOfflineMode(true);
  expect(await refusal('/product.onnx')).toMatch(/^UNAVAILABLE: .*cannot be fetched/);
});

/** Counts the runs that Workers are given, and runs until one has been, so that what follows finds them up. */
const awaitWorkers = (page) =>
  page.evaluate(async () => {
    globalThis.posted = 0;
    const { postMessage } = Worker.prototype;
    Worker.prototype.postMessage = function (message) {
      globalThis.posted += 'frame' in message;
      postMessage.call(this, message);
    };
    const session = await ort.InferenceSession.create('/power.onnx');
    while (globalThis.crossOriginIsolated && globalThis.posted === 0) await wrongIn(session, 200);
    globalThis.posted = 0;
    await session.release();
  });

describe.for(PAGES)('on $kind', ({ headers }) => {
  const isIsolated = headers === ISOLATED;

  test('long runs are right while the heap grows, and timers fire meanwhile', async () => {
    const { page, warnings } = await openPage(headers);
    await awaitWorkers(page);
    const { ticks, ...seen } = await page.evaluate(async () => {
      const session = await ort.InferenceSession.create('/power.onnx');
      const wrong = await Promise.all([300, 3, 310, 320].map((n) => wrongIn(session, n)));
      const ballast = xnn.tensor(new Float32Array(2 ** 24));
      wrong.push(await wrongIn(session, 700));
      let ticks = 0;
      const timer = setInterval(() => ticks++, 1);
      wrong.push(await wrongIn(session, 700));
      clearInterval(timer);
      ballast.dispose();
      return { wrong, ticks, posted: globalThis.posted, threads: session.threads };
    });
    const threads = isIsolated ? Math.min(await page.evaluate(() => navigator.hardwareConcurrency), 8) : 1;
    expect(seen).toEqual({ wrong: [0, 0, 0, 0, 0, 0], posted: isIsolated ? 5 : 0, threads });
    // A run that blocked the page would leave it one tick at most.
    expect(ticks).toBeGreaterThan(2);
    await expect.poll(() => page.workers().length).toBe(isIsolated ? threads : 0);
    expect(warnings).toEqual([]);
  });

  test('a run can be aborted, and the next is right', async () => {
    const { page } = await openPage(headers);
    await awaitWorkers(page);
    const outcomes = await page.evaluate(async () => {
      const session = await ort.InferenceSession.create('/power.onnx');
      await wrongIn(session, 900);
      const aborted = wrongIn(session, 900, { signal: AbortSignal.timeout(10) }).catch(({ code }) => code);
      return Promise.all([aborted, wrongIn(session, 300)]);
    });
    expect(outcomes).toEqual(['ABORTED', 0]);
  });

  test('a Worker of the page can run a model', async () => {
    const { page } = await openPage(headers);
    const wrong = await page.evaluate(async (origin) => {
      const source = `import { ort, wrongIn } from '${origin}heddle.js';
        const session = await ort.InferenceSession.create('${origin}power.onnx');
        let wrong = 0;
        for (let i = 0; i < 10; i++) wrong += await wrongIn(session, 300);
        postMessage(wrong);`;
      const worker = new Worker(URL.createObjectURL(new Blob([source], { type: 'text/javascript' })), {
        type: 'module',
      });
      return new Promise(
        (resolve) => (worker.onmessage = worker.onerror = (event) => resolve(event.data ?? event.message)),
      );
    }, page.url());
    expect(wrong).toBe(0);
  });

  test('so can a Service Worker, which cannot start Workers', async () => {
    const { page } = await openPage(headers);
    const seen = await page.evaluate(async () => {
      await navigator.serviceWorker.register('/service-worker.js', { type: 'module' });
      (await navigator.serviceWorker.ready).active.postMessage(null);
      return new Promise((resolve) => (navigator.serviceWorker.onmessage = ({ data }) => resolve(data)));
    });
    expect(seen).toEqual([isIsolated, 0]);
  });

  test('xnn-fusion runs a function at once or later, and reports an index out of range', async () => {
    const { page } = await openPage(headers);
    await awaitWorkers(page);
    const seen = await page.evaluate(async () => {
      const layer = xnn.fuse((g, x, w, b) => g.relu(g.add(g.dot(x, w), b)));
      const inputs = [xnn.tensor([1, 2, 3, 4], [2, 2]), xnn.constant([4, 3, 2, 1], [2, 2]), xnn.constant([-10, 1])];
      const results = [layer.runSync(inputs), await layer.run(inputs)].map((y) => [...y.read()]);
      const pick = xnn.fuse((g, x, at) => g.gather(g.dot(x, x), at));
      const x = xnn.tensor(new Float32Array(400 * 400), [400, 400]);
      const fault = await pick.run([x, xnn.tensor(Int32Array.of(400))]).catch(({ code }) => code);
      return { results, fault, targets: xnn.availableTargets() };
    });
    expect(seen).toEqual({ results: Array(2).fill([0, 6, 10, 14]), fault: 'OUT_OF_RANGE', targets: ['wasm'] });
  });

  test.for(['ultraface-rfb-320', 'magika-v3_3'])('%s gives what onnxruntime does', async (name, { skip }) => {
    skip(!testData, 'Set HEDDLE_TEST_DATA to run this test.');
    const folder = path.resolve(testData, 'models', name);
    const [input, output] = ['input', 'output'].map(
      (side) => readTensor(readFileSync(path.join(folder, `test_data_set_0/${side}_0.pb`))).tensor,
    );
    const { page } = await openPage(headers, { model: folder });
    await awaitWorkers(page);
    const run = async (type, data, dims) => {
      const session = await ort.InferenceSession.create('/model/model.onnx');
      const outputs = await session.run({ [session.inputNames[0]]: new ort.Tensor(type, data, dims) });
      return [...outputs[session.outputNames[0]].data];
    };
    expectClose(await page.evaluate(run, input.type, [...input.data], input.dims), [...output.data]);
  });
});

test.for([
  ['small', 60],
  ['of the whole range', 127],
])('products of bytes are exact, with weights that are %s', async ([, reach]) => {
  const [rows, depth, columns] = [5, 70, 19];
  const x = Array.from({ length: rows * depth }, (_, i) => 255 - ((i * i) % 5) * 60);
  const w = Array.from({ length: depth * columns }, (_, i) => (i % columns ? ((7 * i) % reach) - reach : reach));
  const expected = Array.from({ length: rows * columns }, (_, at) => {
    const row = x.slice(Math.floor(at / columns) * depth).slice(0, depth);
    return row.reduce((sum, value, k) => sum + value * w[k * columns + (at % columns)], 0);
  });
  const { page } = await openPage();
  const multiply = (x, w, rows, depth, columns) => {
    const inputs = [xnn.tensor(Uint8Array.from(x), [rows, depth]), xnn.constant(Int8Array.from(w), [depth, columns])];
    const product = xnn.fuse((g, a, b) => g.dot(a, b));
    return [[...product.runSync(inputs).read()], String(product.explain(inputs))];
  };
  const [actual, plan] = await page.evaluate(multiply, x, w, rows, depth, columns);
  expect(actual).toEqual(expected);
  expect(plan).toContain(reach < 64 && process.arch === 'x64' ? 'by quads' : 'by pairs');
});

test('env.wasm.numThreads limits the Workers', async () => {
  const { page } = await openPage(ISOLATED);
  await page.evaluate(() => (ort.env.wasm.numThreads = 1));
  await awaitWorkers(page);
  expect(page.workers()).toHaveLength(1);
});

test('an env.wasm.numThreads that is no count means the default', async () => {
  const { page } = await openPage(ISOLATED);
  const [byDefault, ...others] = await page.evaluate(async () => {
    const threads = [];
    for (ort.env.wasm.numThreads of [undefined, 1.5, '1', NaN, -1])
      threads.push((await ort.InferenceSession.create('/power.onnx')).threads);
    return threads;
  });
  expect(others).toEqual(Array(4).fill(byDefault));
});

test('a page that forbids Workers gets right results, and one warning that says what to allow', async () => {
  const policy = "default-src 'self' data:; script-src 'self' 'wasm-unsafe-eval'";
  const { page, warnings } = await openPage({ ...ISOLATED, 'Content-Security-Policy': policy });
  const wrong = await page.evaluate(async () => {
    const session = await ort.InferenceSession.create('/power.onnx');
    return [await wrongIn(session, 500), await wrongIn(session, 500)];
  });
  expect(wrong).toEqual([0, 0]);
  await expect.poll(() => warnings).toEqual([expect.stringContaining('worker-src blob:')]);
});

test('a page that forbids WebAssembly is told what to allow', async () => {
  const { page } = await openPage({ 'Content-Security-Policy': "script-src 'self'" });
  // What the debugger evaluates is exempt from the policy, so the run starts from a timer.
  const failure = await page.evaluate(async () => {
    await new Promise((resolve) => setTimeout(resolve));
    const run = ort.InferenceSession.create('/power.onnx').then((session) => wrongIn(session, 3));
    return run.catch(({ code, message }) => `${code}: ${message}`);
  });
  expect(failure).toMatch(/^UNAVAILABLE: .*wasm-unsafe-eval/);
});
