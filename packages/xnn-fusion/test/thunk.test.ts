import { availableTargets, constant, FusionThunk, tensor } from '@heddle/xnn-fusion';
import { expect, test, vi } from 'vitest';

const operand = (index, shape, offset = 0) => ({
  slice: { index, offset, size: 4 * shape.reduce((a, b) => a * b) },
  shape,
});
const sum = (overrides = {}) => ({
  info: { opName: 'sum' },
  arguments: [operand(0, [4]), operand(1, [4])],
  results: [operand(2, [4])],
  build: (g, a, b) => g.add(a, b),
  ...overrides,
});
const coded = (code, message) => expect.objectContaining({ code, message: expect.stringMatching(message) });

test.each(availableTargets())(
  'a thunk adds two slices on %s, and its first execution alone calls the builder',
  async (target) => {
    const build = vi.fn(sum().build);
    using thunk = FusionThunk.create(sum({ build, options: { target } }));
    expect(build).not.toHaveBeenCalled();
    const buffers = [tensor([1, 2, 3, 4]), tensor([4, 3, 2, 1]), tensor([0, 0, 0, 0])];
    await thunk.execute({ buffers });
    expect([...buffers[2].read()]).toEqual([5, 5, 5, 5]);
    buffers[0].write([2]);
    thunk.executeSync({ buffers });
    expect([...buffers[2].read()]).toEqual([6, 5, 5, 5]);
    expect(build).toHaveBeenCalledTimes(1);
  },
);

test.each([
  [
    'a slice of the wrong size',
    { results: [{ ...operand(2, [4]), shape: [5] }] },
    'INVALID_ARGUMENT',
    /takes 20 bytes, and its slice has 16/,
  ],
  ['a misaligned slice', { results: [operand(2, [4], 2)] }, 'INVALID_ARGUMENT', /starts at byte 2/],
  ['a negative offset', { results: [operand(2, [4], -4)] }, 'INVALID_ARGUMENT', /needs a slice of whole numbers/],
  ['a fractional shape', { results: [operand(2, [0.5, 8])] }, 'INVALID_ARGUMENT', /not a shape of whole sizes/],
  [
    'results that overlap',
    { results: [operand(2, [4]), operand(2, [4], 12)] },
    'INVALID_ARGUMENT',
    /results 0 and 1 overlap/,
  ],
  ['a captured position that does not exist', { captured: [2] }, 'OUT_OF_RANGE', /cannot capture argument 2/],
])('creating a thunk refuses %s', (_, overrides, code, message) => {
  expect(() => FusionThunk.create(sum(overrides))).toThrow(coded(code, message));
});

test("the builder's errors, and results of the wrong shape, come back through the execution", async () => {
  const buffers = [0, 1, 2].map(() => tensor(new Float32Array(4)));
  const failure = new Error('no');
  const throwing = FusionThunk.create(
    sum({
      build: () => {
        throw failure;
      },
    }),
  );
  await expect(throwing.execute({ buffers })).rejects.toBe(failure);
  const misshapen = FusionThunk.create(sum({ build: (g, a) => g.reduceSum(a) }));
  await expect(misshapen.execute({ buffers })).rejects.toEqual(
    coded('INVALID_ARGUMENT', /made \(f32\[\]\), and the results are \(f32\[4\]\)/),
  );
});

test('an execution refuses buffers that are missing, too small, or of the wrong kind', () => {
  const [four, three, fixed] = [
    tensor(new Float32Array(4)),
    tensor(new Float32Array(3)),
    constant(new Float32Array(4)),
  ];
  const run = (buffers, overrides) => () => FusionThunk.create(sum(overrides)).executeSync({ buffers });
  expect(run([four, four])).toThrow(coded('INVALID_ARGUMENT', /result 0 is in buffer 2/));
  expect(run([four, four, three])).toThrow(coded('OUT_OF_RANGE', /that buffer has 12 bytes/));
  expect(run([four, four, fixed])).toThrow(coded('INVALID_ARGUMENT', /cannot be written to/));
  expect(run([four, four, four], { captured: [1] })).toThrow(coded('INVALID_ARGUMENT', /must be made with constant/));
});

test('a captured argument is the slice of its constant, which the builder can read', () => {
  let seen;
  const build = (g, a, b) => ((seen = [...g.evaluate(b).data]), g.add(a, b));
  using thunk = FusionThunk.create(sum({ arguments: [operand(0, [4]), operand(1, [4], 8)], captured: [1], build }));
  const buffers = [tensor([1, 1, 1, 1]), constant([0, 0, 5, 6, 7, 8]), tensor([0, 0, 0, 0])];
  thunk.executeSync({ buffers });
  expect([seen, [...buffers[2].read()]]).toEqual([
    [5, 6, 7, 8],
    [6, 7, 8, 9],
  ]);
});

test('a result may overwrite an argument, even out of step with it', () => {
  const build = (g, x) => g.slice(x, [99], [100], [-1]);
  using thunk = FusionThunk.create({
    info: { opName: 'reverse' },
    arguments: [operand(0, [100])],
    results: [operand(0, [100], 4)],
    build,
  });
  using buffer = tensor(Array.from({ length: 101 }, (_, i) => i));
  thunk.executeSync({ buffers: [buffer] });
  expect([...buffer.read()]).toEqual([0, ...Array.from({ length: 100 }, (_, i) => 99 - i)]);
});

test('bufferUses is a read of each argument, then a write of each result', () => {
  expect(FusionThunk.create(sum()).bufferUses()).toEqual(
    ['read', 'read', 'write'].map((access, index) => ({ slice: { index, offset: 0, size: 16 }, access })),
  );
});
