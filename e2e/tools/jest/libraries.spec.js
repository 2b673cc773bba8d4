const { readFileSync } = require('node:fs');

// Jest's own limit of five seconds is short for a busy machine.
jest.setTimeout(60_000);

test.each(JSON.parse(process.env.ENTRIES))('%s has the exports that Node.js gives', (entry, names) => {
  expect(Object.keys(require(entry)).sort()).toEqual(names);
});

test('a model runs on the pool, takes the arrays of a test, and gives such arrays back', async () => {
  const { InferenceSession, Tensor } = require('onnxruntime-node');
  const { getThreadPool, setup } = require('@heddle/tasking');
  await setup();
  const session = await InferenceSession.create(readFileSync('mnist.onnx'));
  const picture = new Tensor('float32', new Float32Array(4096 * 784), [4096, 1, 28, 28]);
  let scores;
  while (getThreadPool().stats().completed < 8) ({ scores } = await session.run({ picture }));
  expect(scores.data).toBeInstanceOf(Float32Array);
  expect({ target: session.target.name, score: scores.data.at(-1) }).toEqual(JSON.parse(process.env.SCORED));
});

test('the server reads and writes large JSON on the pool, and refuses it from there', async () => {
  const server = await require('@heddle/server').serve({ models: [{ name: 'm', path: 'mnist.onnx' }], port: 0 });
  async function infer(rows) {
    const input = { name: 'picture', datatype: 'FP32', shape: [rows, 1, 28, 28], data: Array(512 * 784).fill(0) };
    const body = JSON.stringify({ inputs: [input] });
    const response = await fetch(`${server.url}/v2/models/m/infer`, { method: 'POST', body });
    return (await response.json()).outputs?.[0].data.at(-1) ?? response.status;
  }
  const answers = [await infer(512), await infer(1)];
  await server.close();
  expect(answers).toEqual([JSON.parse(process.env.SCORED).score, 400]);
});

// Jest loads the CommonJS build, and a worker the ES module.
test('copies of a package share one registry, across threads and a reset of the modules', async () => {
  const first = require('@heddle/per-thread');
  const before = first.counter('squares').total();
  const pool = new (require('@heddle/tasking').ThreadPool)({ size: 1 });
  const work = await pool.load(require.resolve('./work.cjs'));
  expect(await pool.run(work.square, [3])).toBe(9);
  jest.resetModules();
  const second = require('@heddle/per-thread');
  expect(second.counter).not.toBe(first.counter);
  second.counter('squares').add(10);
  expect([first, second].map(({ counter }) => counter('squares').total() - before)).toEqual([11, 11]);
  await pool.close();
});

test('an error of one package is an instance of the class from another', () => {
  const { HeddleError } = require('@heddle/types');
  expect(() => require('@heddle/tasking').task('relative.js', 'name')).toThrow(HeddleError);
});
