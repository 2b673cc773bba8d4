import { expect, test } from 'vitest';
import { drawRatios } from '../dist/harness/chart.js';
import { checkResult } from '../dist/harness/check.js';
import { geometricMean } from '../dist/harness/statistics.js';
import { alternate } from '../dist/harness/timing.js';

test('contenders take turns in an order that reverses, and the turn to warm up is not counted', async () => {
  const order = [];
  const contender = (name, times) => ({
    async turn() {
      order.push(name);
      return times.shift();
    },
  });
  const sides = [contender('a', [1000, 3, 90, 1]), contender('b', [1000, 8, 6, 7])];
  expect(await alternate(sides, { rounds: 3, turnMs: 1 })).toEqual([3, 7]);
  expect(order.join('')).toBe('ababbaab');
});

test('a gain and an equal loss cancel in the mean', () => {
  expect(geometricMean([4, 0.25, 1])).toBeCloseTo(1, 12);
});

test('a result that is off, not a number, misshapen or missing is refused', () => {
  const of = (values, shape = [2]) => ({ dtype: 'f32', shape, data: Float32Array.from(values) });
  const check = (actual) => () => checkResult('y', actual, of([100, 1]));
  expect(check(of([100, 1.05]))).not.toThrow();
  for (const wrong of [of([100, 1.2]), of([NaN, 1]), of([100, 1], [1, 2]), undefined])
    expect(check(wrong)).toThrow(/^y is/);
});

test("a chart's bars are as long as their ratios, and its names stay text", () => {
  const svg = drawRatios('title', [
    {
      name: 'series',
      ratios: new Map([
        ['a<b', 1],
        ['c', 2],
      ]),
    },
  ]);
  const [, one, two] = [...svg.matchAll(/<rect x=\S+ y=\S+ width="([\d.]+)"/g)].map(([, width]) => Number(width));
  expect(two / one).toBe(2);
  expect(svg).toContain('>a&#60;b<');
});
