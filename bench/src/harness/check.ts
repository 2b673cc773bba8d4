import type { TensorData } from '@heddle/types';

/** Integers must be exact. Floats are right when every element is within this share of the expected output's largest magnitude. */
const TOLERANCE = 1e-3;

/** Throws unless `actual` is right. */
export function checkResult(
  what: string,
  actual: TensorData | undefined,
  expected: TensorData,
  tolerance = TOLERANCE,
): void {
  const show = (tensor?: TensorData): string => (tensor ? `${tensor.dtype} [${tensor.shape.join(', ')}]` : 'missing');
  if (!actual || show(actual) !== show(expected)) throw new Error(`${what} is ${show(actual)}, not ${show(expected)}.`);
  let largest = 0;
  let error = 0;
  for (let i = 0; i < expected.data.length; i++) {
    largest = Math.max(largest, Math.abs(Number(expected.data[i])));
    error = Math.max(error, Math.abs(Number(actual.data[i]) - Number(expected.data[i])));
  }
  if (!(error <= (expected.dtype.startsWith('f') ? tolerance * largest : 0)))
    throw new Error(`${what} is off by ${error}, where the largest value is ${largest}.`);
}
