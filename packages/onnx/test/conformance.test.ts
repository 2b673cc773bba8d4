import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { f32, testData, withoutData } from './support/tensors.js';
import { model, node, stored } from './support/writer.js';

const main = path.join(import.meta.dirname, '../conformance/main.js');
const conformance = (data, ...args) =>
  spawnSync(process.execPath, [main, ...args], { encoding: 'utf8', env: { ...process.env, HEDDLE_TEST_DATA: data } });

/** Makes one case that expects `op` to turn -1 into `expected`, and a list of refused cases. */
function oneCase(op, expected, listed = '') {
  const data = mkdtempSync(path.join(tmpdir(), 'heddle-conformance-'));
  onTestFinished(() => rmSync(data, { recursive: true }));
  const set = path.join(data, 'node/test_one/test_data_set_0');
  mkdirSync(set, { recursive: true });
  const [x, y] = [f32([-1]), f32([expected])];
  writeFileSync(
    path.join(set, '../model.onnx'),
    model({ nodes: [node(op, ['x'], ['y'])], inputs: { x }, outputs: { y } }),
  );
  writeFileSync(path.join(set, 'input_0.pb'), stored('x', x));
  writeFileSync(path.join(set, 'output_0.pb'), stored('y', y));
  const list = path.join(data, 'refused.txt');
  writeFileSync(list, listed);
  return { list, run: (...args) => conformance(data, '--list', list, ...args) };
}

test('an answer passes within the tolerance, and fails on both targets outside it', () => {
  expect(oneCase('Abs', 1.0005).run()).toMatchObject({ status: 0, stdout: expect.stringContaining('1 of 1 eligible') });
  const stderr = expect.stringMatching(/WRONG on native: test_one.*WRONG on wasm: test_one/s);
  expect(oneCase('Abs', 1.002).run()).toMatchObject({ status: 1, stderr });
});

test('a refusal fails until --update lists it', () => {
  const { run, list } = oneCase('Unknown', 1);
  expect(run('one')).toMatchObject({ status: 1, stderr: expect.stringContaining('REGRESSED') });
  run('one', '--update');
  expect(readFileSync(list, 'utf8')).toBe('test_one\n');
  expect(run('one').status).toBe(0);
  expect(run()).toMatchObject({ status: 1, stderr: expect.stringContaining('TOO FEW') });
});

test('a case that passes cannot stay listed as refused', () => {
  expect(oneCase('Abs', 1, 'test_one\n').run()).toMatchObject({ status: 1, stderr: expect.stringContaining('STALE') });
});

test("each of ONNX's own operator cases passes, or is listed as refused", ({ skip }) => {
  skip(!testData, withoutData);
  expect(conformance(testData)).toMatchObject({ status: 0, stderr: '' });
});
