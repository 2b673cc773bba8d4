import { expect, test } from 'vitest';
import { model, node } from '../../../packages/onnx/test/support/writer.js';
import { arithmetic, identity, input, lookUp, start } from './support.js';

/** A batch leaves only when it is full, so no test depends on timing. */
const whenFull = (maxBatchSize) => ({ batching: { maxBatchSize, maxDelayMs: 3_600_000 } });

async function runsOf(metrics, name) {
  const figures = await metrics();
  const figure = (kind) => figures[`heddle_server_batch_requests_${kind}{model="${name}",version="1"}`];
  return { runs: figure('count'), requests: figure('sum') };
}

test('requests of one shape share a run, and each gets its own rows and outputs', async () => {
  const { infer, metrics } = await start({ shared: arithmetic }, whenFull(3));
  const ask = async (name, data, shape) => {
    const inputs = ['a', 'b'].map((each) => input(each, data, 'FP32', shape));
    return (await infer('shared', { inputs, outputs: [{ name }] })).outputs;
  };
  const answers = [
    ask('sum', [1, 2], [1, 2]),
    ask('sum', [7], [1, 1]),
    ask('product', [3, 4, 5, 6], [2, 2]),
    ask('product', [8, 9], [2, 1]),
  ];
  expect((await Promise.all(answers)).flat()).toEqual([
    input('sum', [2, 4]),
    input('sum', [14]),
    input('product', [9, 16, 25, 36], 'FP32', [2, 2]),
    input('product', [64, 81], 'FP32', [2, 1]),
  ]);
  expect(await runsOf(metrics, 'shared')).toEqual({ runs: 2, requests: 4 });
});

test('strings are batched too', async () => {
  const { infer } = await start({ m: identity('string') }, whenFull(2));
  const answers = await Promise.all(['a', 'b'].map((text) => infer('m', { inputs: [input('x', [text], 'BYTES')] })));
  expect(answers.map(({ outputs }) => outputs[0].data)).toEqual([['a'], ['b']]);
});

test('without batching, every request has its own run', async () => {
  const { infer, metrics } = await start({ apart: identity('float32') });
  await Promise.all(Array.from({ length: 12 }, (_, i) => infer('apart', { inputs: [input('x', [i])] })));
  expect(await runsOf(metrics, 'apart')).toEqual({ runs: 12, requests: 12 });
});

test('a lone request runs once its delay is over', async () => {
  const { infer } = await start({ m: lookUp }, { batching: { maxBatchSize: 8, maxDelayMs: 5 } });
  expect((await infer('m', { inputs: [input('ids', [2], 'INT64')] })).outputs[0].data).toEqual([20]);
});

test('a bad request fails alone', async () => {
  const { infer } = await start({ m: lookUp }, whenFull(3));
  const answers = await Promise.all([1, 99, 3].map((id) => infer('m', { inputs: [input('ids', [id], 'INT64')] })));
  expect(answers.map(({ status, outputs }) => outputs?.[0].data[0] ?? status)).toEqual([10, 400, 30]);
});

test('a model whose results are not one row for each row runs its requests apart', async () => {
  const port = { type: 'float32', dims: ['n', 1] };
  const doubled = model({
    inputs: { x: port },
    outputs: { y: { ...port, dims: ['k', 1] } },
    nodes: [node('Concat', ['x', 'x'], ['y'], { axis: 0 })],
  });
  const { infer } = await start({ m: doubled }, whenFull(2));
  const answers = await Promise.all([1, 2].map((x) => infer('m', { inputs: [input('x', [x])] })));
  expect(answers.map(({ outputs }) => outputs[0].data.join())).toEqual(['1,1', '2,2']);
});

test('a request that cannot be a part of a batch is refused', async () => {
  const { infer } = await start({ m: arithmetic }, whenFull(2));
  const column = (name, rows) => input(name, Array(rows).fill(1), 'FP32', [rows, 1]);
  expect((await infer('m', { inputs: [column('a', 3), column('b', 3)] })).error).toMatch(/batch of 3 is past .* 2/);
  expect((await infer('m', { inputs: [column('a', 2), column('b', 1)] })).error).toMatch(/first size of every input/);
});

test('a model with a fixed first size cannot be batched', async () => {
  const port = { type: 'float32', dims: [1, 2] };
  const fixed = model({ inputs: { x: port }, outputs: { y: port }, nodes: [node('Neg', ['x'], ['y'])] });
  await expect(start({ m: fixed }, whenFull(2))).rejects.toThrow(/Cannot serve "m": it cannot be batched.*"x"/);
});

test('a client that goes away leaves the queue, and is never run', async () => {
  const { infer, metrics } = await start({ left: lookUp }, whenFull(2));
  const queued = async () => (await metrics())['heddle_server_queued_requests{model="left",version="1"}'];
  const ask = (id, options) => infer('left', { inputs: [input('ids', [id], 'INT64')] }, options);
  const leaving = new AbortController();
  const gone = ask(1, { signal: leaving.signal }).catch(() => {});
  await expect.poll(queued).toBe(1);
  leaving.abort();
  await gone;
  await expect.poll(queued).toBe(0);
  await Promise.all([ask(2), ask(3)]);
  expect(await runsOf(metrics, 'left')).toEqual({ runs: 1, requests: 2 });
});
