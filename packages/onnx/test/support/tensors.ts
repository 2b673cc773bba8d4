import { readFileSync } from 'node:fs';
import { Tensor } from '@heddle/onnx';
import * as tools from '@heddle/onnx/tools';
import { expect } from 'vitest';

/** The folder of test data. Without it, the tests that need it are skipped. */
export const testData = process.env.HEDDLE_TEST_DATA;
export const withoutData = 'Set HEDDLE_TEST_DATA to run this test.';

export function seeded(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

const sizeOf = (dims) => dims.reduce((a, b) => a * b, 1);

/** Seeded floats from `low` to `high`. */
export function random(dims, { seed = sizeOf(dims), low = -2, high = 2 } = {}) {
  const next = seeded(seed * 7919);
  return new Tensor(
    'float32',
    Float32Array.from({ length: sizeOf(dims) }, () => low + (high - low) * next()),
    dims,
  );
}

const maker =
  (type) =>
  (values, dims = Array.isArray(values) ? [values.length] : []) =>
    new Tensor(type, [values].flat(), dims);
/** A list is one axis and a single value a scalar, unless dims are given. */
export const [f32, i32, i64, bool] = ['float32', 'int32', 'int64', 'bool'].map(maker);

export const readTensor = (file) => tools.readTensor(readFileSync(file)).tensor;

/** Integers must be equal, and floats within `absolute + relative * |expected|`. */
export function expectClose(actual, expected, { absolute = 1e-5, relative = 1e-4 } = {}, what = 'output') {
  expect([actual.type, actual.dims], what).toEqual([expected.type, expected.dims]);
  const [got, wanted] = [actual.data, expected.data];
  const isFloat = expected.type.startsWith('float');
  const isClose = (a, b) =>
    a === b ||
    (isFloat && (Number.isFinite(b) ? Math.abs(a - b) <= absolute + relative * Math.abs(b) : Object.is(a, b)));
  const at = wanted.findIndex((value, i) => !isClose(got[i], value));
  if (at >= 0) expect.fail(`${what}[${at}] is ${got[at]}, not ${wanted[at]}`);
}

/** Every element must be within `share` of the largest expected magnitude. */
export function expectWithin(share, actual, expected, what) {
  const largest = expected.data.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  expect(largest, what).toBeGreaterThan(0);
  expectClose(actual, expected, { absolute: share * largest, relative: 0 }, what);
}
