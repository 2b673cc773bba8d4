import { readdirSync } from 'node:fs';
import path from 'node:path';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { expect, test } from 'vitest';
import { expectClose, readTensor, testData, withoutData } from './support/tensors.js';

/** How many of the cases use only supported operators and types. A change that refuses more of them is a regression. */
const LEAST_PASSING = 479;

function fromHalf(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - 15);
}

function widen(tensor) {
  if (tensor.type !== 'float16') return tensor;
  const bits = new Uint16Array(tensor.data.buffer, tensor.data.byteOffset, tensor.size);
  return new Tensor('float32', Float32Array.from(bits, fromHalf), tensor.dims);
}

async function runCase(folder) {
  await using session = await InferenceSession.create(path.join(folder, 'model.onnx'));
  const read = (role, i) => readTensor(path.join(folder, 'test_data_set_0', `${role}_${i}.pb`));
  const results = session.runSync(Object.fromEntries(session.inputNames.map((name, i) => [name, read('input', i)])));
  session.outputNames.forEach((name, i) => {
    expectClose(widen(results[name]), widen(read('output', i)), { absolute: 1e-7, relative: 1e-3 }, name);
  });
}

test("each of ONNX's own operator cases passes, or is refused as unimplemented", async ({ skip }) => {
  skip(!testData, withoutData);
  const failures = [];
  let passed = 0;
  for (const name of readdirSync(path.join(testData, 'node'))) {
    try {
      await runCase(path.join(testData, 'node', name));
      passed++;
    } catch (error) {
      if (error.code !== 'UNIMPLEMENTED') failures.push(`${name}: ${error.message}`);
    }
  }
  expect(failures).toEqual([]);
  expect(passed).toBeGreaterThanOrEqual(LEAST_PASSING);
});
