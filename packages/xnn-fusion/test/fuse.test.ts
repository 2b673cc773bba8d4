import { recordActivity } from '@heddle/hip-callbacks';
import { hostStat } from '@heddle/mem-stats';
import { availableTargets, constant, fuse, tensor } from '@heddle/xnn-fusion';
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { threadId } from 'node:worker_threads';
import { describe, expect, onTestFinished, test } from 'vitest';
import { seeded } from './support/random.js';
import { firstMismatch, interpret, runToArrays } from './support/reference.js';

const layer = (g, x, w, b) => g.relu(g.add(g.dot(x, w), b));
const random = (...shape) => ({ data: seeded(shape[0]).floats(shape.reduce((a, b) => a * b)), shape });
const coded = (code, message = /./) => expect.objectContaining({ code, message: expect.stringMatching(message) });

describe.each(availableTargets())('on %s', (target) => {
  test('a layer gives its known values, synchronously and not', async () => {
    using fused = fuse(layer, { target });
    using w = constant([4, 3, 2, 1], [2, 2]);
    using b = constant([-10, 1]);
    using x = tensor([1, 2, 3, 4], [2, 2]);
    using y = await fused.run([x, w, b]);
    expect([y.dtype, y.shape, [...y.read()]]).toEqual(['f32', [2, 2], [0, 6, 10, 14]]);
    x.write([0, 0], 2);
    expect([...runToArrays(fused, [x, w, b])[0]]).toEqual([0, 6, 0, 1]);
  });

  test('weights larger than the cache, constant or not, give what the interpreter gives', async () => {
    const inputs = [random(37, 300), random(300, 420), random(420)];
    const expected = interpret(layer, inputs).data;
    using fused = fuse(layer, { target });
    using w = constant(inputs[1].data, inputs[1].shape);
    expect(firstMismatch(runToArrays(fused, inputs)[0], expected, 1e-5)).toBeUndefined();
    using y = await fused.run(inputs.with(1, w));
    expect(firstMismatch(y.read(), expected, 1e-5)).toBeUndefined();
  });

  test('an expression that needs more registers than there are is still right', () => {
    const build = (g, x, w, ...others) => {
      const product = g.dot(x, w);
      const terms = others.map((other) => g.sub(product, other));
      return g.mul(terms.reduce(g.max), terms.reduceRight(g.add));
    };
    const inputs = [
      random(13, 5),
      random(5, 70),
      ...Array.from({ length: 20 }, (_, i) => ({ ...random(13, 70), data: seeded(i).floats(910) })),
    ];
    using fused = fuse(build, { target });
    expect(fused.explain(inputs).kernels).toHaveLength(1);
    expect(firstMismatch(runToArrays(fused, inputs)[0], interpret(build, inputs).data, 1e-5)).toBeUndefined();
  });

  test('an index out of range is an error that names it, and the next run is sound', async () => {
    using fused = fuse((g, table, indices) => g.gather(table, indices), { target });
    const table = { data: [10, 20, 30], shape: [3] };
    for (const index of [3n, -4n, 2n ** 32n, -(2n ** 32n) + 1n, 2n ** 63n - 1n]) {
      const run = fused.run([table, { data: BigInt64Array.of(0n, index), shape: [2] }]);
      await expect(run).rejects.toEqual(
        coded('OUT_OF_RANGE', new RegExp(`index ${index} is outside an axis of size 3`)),
      );
    }
    expect(() => fused.runSync([table, { data: Int32Array.of(-(2 ** 31)), shape: [] }])).toThrow(coded('OUT_OF_RANGE'));
    expect([...runToArrays(fused, [table, { data: BigInt64Array.of(-3n, 2n), shape: [2] }])[0]]).toEqual([10, 30]);
  });
});

test('the builder is called once for each set of shapes, and the least recently used is dropped', () => {
  const built = [];
  using fused = fuse((g, x) => (built.push(x.shape[0]), g.neg(x)), { maxCachedShapes: 2 });
  for (const size of [1, 2, 1, 3, 1, 2]) runToArrays(fused, [random(size)]);
  expect(built).toEqual([1, 2, 3, 2]);
});

test('a builder may return several results, an input among them, and one value twice', () => {
  using fused = fuse((g, x) => {
    const doubled = g.mul(x, 2);
    return [doubled, x, doubled, g.reduceSum(x), g.scalar(7, 'i32')];
  });
  expect(runToArrays(fused, [{ data: [1, 2], shape: [2] }]).map((data) => [...data])).toEqual([
    [2, 4],
    [1, 2],
    [2, 4],
    [3],
    [7],
  ]);
});

test('a shape error is thrown from the line that made it', () => {
  using fused = fuse(function faultyBuilder(g, x) {
    return g.add(x, g.constant([1, 2, 3]));
  });
  expect(() => fused.runSync([random(2)])).toThrow(
    expect.objectContaining({
      code: 'INVALID_ARGUMENT',
      message: 'add: the shapes [2] and [3] do not broadcast.',
      stack: expect.stringContaining('faultyBuilder'),
    }),
  );
});

test.each([
  ['too few inputs', () => fuse(layer).runSync([random(2, 2)]), /takes 3 inputs, and got 1/],
  ['a bare array as an input', () => fuse((g, x) => x).runSync([[1]]), /Input 0 of fused must be a tensor/],
  ['data that does not fill its shape', () => tensor([1, 2, 3], [2, 2]), /holds 4 elements, not 3/],
  ['nested arrays', () => tensor([[1], [2]]), /element 0 is an array/],
  ['a value that does not fit its type', () => tensor([256], [1], 'u8'), /256 does not fit in u8/],
  ['an array of another type', () => tensor(new Int32Array(1), [1], 'f32'), /Float32Array, and this is a Int32Array/],
  ['mixed types', () => fuse((g, x) => g.add(x, g.scalar(1, 'i32'))).runSync([random(1)]), /Use convert/],
  [
    'a builder that returns nothing',
    () => fuse(() => {}).runSync([]),
    /expected a value of the subgraph, and got undefined/,
  ],
  ['an unknown target', () => fuse(layer, { target: 'gpu' }), /"gpu". This machine can run .*wasm/],
  ['a fractional thread count', () => fuse(layer, { threads: 1.5 }), /threads must be a whole number/],
])('%s is refused with the cause', (_, act, message) => {
  expect(act).toThrow(coded('INVALID_ARGUMENT', message));
});

test('a window that is nearly all padding is refused at once', () => {
  using fused = fuse((g, x) => g.maxPool(x, [2 ** 31, 2], { padding: 'same' }));
  expect(() => fused.runSync([random(1, 4, 4, 1)])).toThrow(coded('RESOURCE_EXHAUSTED', /padding/));
});

test('an input of one builder call cannot be used in another', () => {
  let first;
  using fused = fuse((g, x) => g.add((first ??= x), 1));
  runToArrays(fused, [random(1000)]);
  expect(() => fused.runSync([random(1)])).toThrow(coded('INVALID_ARGUMENT', /another call/));
});

test('use after dispose throws, and disposing twice does not', () => {
  const [x, fused] = [tensor([1]), fuse((g, x) => g.neg(x))];
  x.dispose();
  x.dispose();
  for (const use of [() => x.read(), () => x.write([1]), () => x.unsafeView(), () => fused.runSync([x])]) {
    expect(use).toThrow(coded('FAILED_PRECONDITION', /has been disposed/));
  }
  fused.dispose();
  expect(() => fused.runSync([random(1)])).toThrow(coded('FAILED_PRECONDITION', /has been disposed/));
});

test('tensors are counted in mem-stats while they live', () => {
  const allocated = hostStat('Allocated');
  const before = allocated.current;
  const x = tensor(new Float32Array(1024));
  expect(allocated.current - before).toBe(4096);
  x.dispose();
  expect(allocated.current).toBe(before);
});

test('a long run is driven by a worker, and reported with its compile and its kernels', async () => {
  using fused = fuse((g, x) => g.name(g.dot(x, x), 'square'), { name: 'product', threads: 1 });
  const recording = recordActivity({ domain: 'xnn-fusion' });
  (await fused.run([random(512, 512)])).dispose();
  const { records } = recording.stop();
  const find = (op) => records.findLast((record) => record.op === op);
  expect(find('compile')).toMatchObject({ label: 'product', thread: { id: threadId } });
  expect(find('kernel')).toMatchObject({
    label: expect.stringMatching(/^dot f32\[512x512\]/),
    detail: 'square',
    attributes: { flops: 2 * 512 ** 3 },
  });
  expect(find('run').thread.id).not.toBe(threadId);
});

test('a deferred constant is read once for all shapes, and its packing goes with its function', () => {
  const { data, shape } = random(64, 32);
  const allocated = hostStat('Allocated');
  let [reads, weights] = [0];
  const read = (bytes) => (reads++, bytes.set(new Uint8Array(data.buffer)));
  using fused = fuse((g, x) => g.dot(x, (weights ??= g.deferred({ dtype: 'f32', shape }, read))));
  const before = allocated.current;
  for (const x of [random(3, 64), random(40, 64)]) {
    const expected = interpret((g, x, w) => g.dot(x, w), [x, { data, shape }]).data;
    expect(firstMismatch(runToArrays(fused, [x])[0], expected, 1e-5)).toBeUndefined();
  }
  expect(reads).toBe(1);
  fused.dispose();
  expect(allocated.current).toBeLessThanOrEqual(before);
});

test('a large deferred table in a file gives its rows up to the last, and leaves its memory usable', () => {
  const [rows, offset] = [300_001, 12];
  const data = Float32Array.from({ length: 4 * rows }, (_, i) => i);
  const folder = mkdtempSync(path.join(tmpdir(), 'heddle-table-'));
  writeFileSync(path.join(folder, 'table'), Buffer.concat([Buffer.alloc(offset), Buffer.from(data.buffer)]));
  const descriptor = openSync(path.join(folder, 'table'), 'r');
  onTestFinished(() => (closeSync(descriptor), rmSync(folder, { recursive: true })));
  let reads = 0;
  const read = (bytes) => (reads++, bytes.set(new Uint8Array(data.buffer)));
  const fused = fuse((g, picks) =>
    g.gather(g.deferred({ dtype: 'f32', shape: [rows, 4] }, read, { descriptor, offset }), picks),
  );
  const [picked] = runToArrays(fused, [{ data: Int32Array.of(0, -1), shape: [2] }]);
  expect([...picked]).toEqual([...data.subarray(0, 4), ...data.subarray(-4)]);
  expect(reads).toBe(availableTargets().length > 1 ? 0 : 1);
  fused.dispose();
  using again = tensor(data);
  expect(again.read().at(-1)).toBe(data.at(-1));
});
