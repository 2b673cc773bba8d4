import { execFileSync } from 'node:child_process';
import { hostStat } from '@heddle/mem-stats';
import { fuseResident } from '@heddle/xnn-fusion';
import { expect, test } from 'vitest';
import { coded } from './support/thunks.js';

/** Two heads, of one row of two each. */
const row = (value) => ({ data: Float32Array.of(value, value, -value, -value), shape: [2, 1, 2] });
const holding = (...values) => Float32Array.from([...values, ...values.map((x) => -x)].flatMap((x) => [x, x]));
const appender = () => fuseResident((g, past, next) => [g.concatenate([past, next], 1)], { varyingAxes: [[1]] });
const grow = (append, start, ...values) => values.reduce((past, x) => append.runSync([past, row(x)])[0], start);

test('an append writes after its input, which stays valid and takes no second block', () => {
  using append = appender();
  using past = grow(append, row(1), 2, 3);
  const before = hostStat('Allocated').current;
  using next = grow(append, past, 4);
  expect(hostStat('Allocated').current).toBe(before);
  expect([past.read(), next.read()]).toEqual([holding(1, 2, 3), holding(1, 2, 3, 4)]);
});

test('a second append to one tensor leaves the first as it is, also while that is running', async () => {
  using append = appender();
  using past = grow(append, row(1), 2, 3);
  const results = await Promise.all([7, 8, 9].map((x) => append.run([past, row(x)])));
  expect(results.map(([y]) => y.read())).toEqual([7, 8, 9].map((x) => holding(1, 2, 3, x)));
});

test('tensors stay valid when their buffer runs out of capacity, and when their function is disposed', () => {
  const append = appender();
  const values = Array.from({ length: 300 }, (_, i) => i + 4);
  using early = grow(append, row(1), 2, 3);
  using late = grow(append, early, ...values);
  append.dispose();
  expect([early.read(), late.read()]).toEqual([holding(1, 2, 3), holding(1, 2, 3, ...values)]);
});

test('a disposed tensor is refused, and one that shares it lives on', () => {
  using append = appender();
  const past = grow(append, row(1), 2);
  using twin = past.share();
  past.dispose();
  expect(() => grow(append, past, 3)).toThrow(coded('FAILED_PRECONDITION'));
  expect(twin.read()).toEqual(holding(1, 2));
});

test('results that nobody disposes move out of a full heap, and keep their elements', () => {
  const script = `
    import { fuseResident } from '@heddle/xnn-fusion';
    const next = fuseResident((g, x) => [g.add(x, 1)]);
    const kept = [{ data: new Float32Array(2 ** 19), shape: [2 ** 19] }];
    while (kept.length <= 40) kept.push(next.runSync([kept.at(-1)])[0]);
    console.log(kept.slice(1).map((x) => x.read().at(-1)).join(), next.runSync([kept[1]])[0].read()[0]);`;
  const env = { ...process.env, HEDDLE_HEAP_BYTES: String(24 * 2 ** 20) };
  const printed = execFileSync(process.execPath, ['--input-type=module', '-e', script], { env, encoding: 'utf8' });
  expect(printed.trim()).toBe(`${Array.from({ length: 40 }, (_, i) => i + 1)} 2`);
});

test('readAsync gives the elements, also if the tensor is disposed and its function freed meanwhile', async () => {
  const double = fuseResident((g, x) => [g.add(x, x)]);
  const data = Int32Array.from({ length: 2 ** 22 + 5 }, (_, i) => i);
  const [y] = double.runSync([{ data, shape: [data.length] }]);
  const reading = y.readAsync();
  y.dispose();
  setImmediate(() => double.dispose());
  const read = await reading;
  expect([read.length, read.findIndex((x, i) => x !== 2 * i)]).toEqual([data.length, -1]);
});

test('runIfShort() runs only what is compiled and small, and its results are its own', () => {
  using double = fuseResident((g, x) => [g.add(x, x)]);
  const filled = (length, value) => ({ dtype: 'f32', shape: [length], data: new Float32Array(length).fill(value) });
  expect(double.runIfShort([filled(3, 1)])).toBeUndefined();
  for (const length of [2 ** 22, 3]) double.runSync([filled(length, 0)])[0].dispose();
  expect(double.runIfShort([filled(2 ** 22, 1)])).toBeUndefined();
  expect([1, 2].map((value) => double.runIfShort([filled(3, value)]))).toEqual([[filled(3, 2)], [filled(3, 4)]]);
});
