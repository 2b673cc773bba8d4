import { tensor } from '@heddle/xnn-fusion';
import { expect } from 'vitest';
import { seeded, sizeOf } from './random.js';

const BYTES = { f32: 4, i32: 4, bf16: 2, i8: 1 };

/** A tensor at the start of a buffer. */
export const operand = (index, shape, dtype = 'f32') => ({
  slice: { index, offset: 0, size: BYTES[dtype] * sizeOf(shape) },
  shape,
  dtype,
});
export const zeros = (...shape) => tensor(new Float32Array(sizeOf(shape)), shape);
export const floats = (seed, shape) => seeded(seed).floats(sizeOf(shape));
export const coded = (code, message = /./) =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });

/** A list that disposes of its items. */
export const owned = (items) =>
  Object.assign(items, { [Symbol.dispose]: () => items.forEach((item) => item.dispose()) });
