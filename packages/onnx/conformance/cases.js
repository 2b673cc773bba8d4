// Reads and runs ONNX's own operator cases: a model, its inputs and the outputs that it must give.
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import { InferenceSession } from '@heddle/onnx';
import { readTensor } from '@heddle/onnx/tools';
import { elementTypes } from '../dist/element-types.js';
import { widen } from '../dist/operators/support/host-tensors.js';

/** The tolerances of ONNX's backend test runner. */
const [RELATIVE, ABSOLUTE] = [1e-3, 1e-7];

/**
 * Cases whose stored outputs are themselves further from the truth than that, with the absolute tolerance that they
 * need. One that meets only this is `inexact`: it is reported, and counts neither as passed nor as wrong.
 */
const inexactCases = new Map([
  // Ten imaginary parts are exactly 0, and are stored as 1.9e-7, the rounding error of an FFT in float32.
  ['test_dft_inverse', 1e-6],
]);

/** Their stored outputs are one draw of NumPy's generator, so only their types and shapes can be compared. */
const RANDOM_CASES = /^test_bernoulli/;

const eligibleCodes = ['f32', 'f64', 'bool', 'i8', 'i16', 'i32', 'i64', 'u8', 'u16'].map(
  (dtype) => elementTypes[dtype].code,
);

/** The values of one field of a message. */
function fieldsOf(bytes, wanted, read = (reader) => reader.bytes()) {
  const found = [];
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len;) {
    const [number, wireType] = reader.tag();
    if (number === wanted) found.push(read(reader));
    else reader.skip(wireType);
  }
  return found;
}

/** Whether a case's inputs and outputs are all tensors of float32, float64, bool, signed integers, uint8 or uint16. */
export function isEligible(folder) {
  const [graph] = fieldsOf(readFileSync(path.join(folder, 'model.onnx')), 7);
  return [...fieldsOf(graph, 11), ...fieldsOf(graph, 12)].every((port) => {
    const [tensorType] = fieldsOf(port, 2).flatMap((type) => fieldsOf(type, 1));
    return tensorType && eligibleCodes.includes(fieldsOf(tensorType, 1, (reader) => reader.int32())[0]);
  });
}

/** The field of a TypeProto that is set for each kind of value, and the fields of those values that hold the same kinds. */
const [SEQUENCE, OPTIONAL] = [4, 9];
const [HELD_TENSORS, HELD_SEQUENCES] = [3, 5];

/** A tensor, an array for a sequence, or null for an optional that holds nothing. */
function readValue(bytes, kind) {
  if (kind !== SEQUENCE && kind !== OPTIONAL) return readTensor(bytes).tensor;
  const tensors = fieldsOf(bytes, HELD_TENSORS).map((held) => readValue(held));
  if (kind === SEQUENCE) return tensors;
  return tensors[0] ?? fieldsOf(bytes, HELD_SEQUENCES).map((held) => readValue(held, SEQUENCE))[0] ?? null;
}

function readValues(folder, role) {
  const [graph] = fieldsOf(readFileSync(path.join(folder, 'model.onnx')), 7);
  const types = fieldsOf(graph, role === 'input' ? 11 : 12).map((port) => fieldsOf(port, 2)[0]);
  const values = [];
  for (let file; existsSync((file = path.join(folder, 'test_data_set_0', `${role}_${values.length}.pb`)));) {
    const kind = [SEQUENCE, OPTIONAL].find((field) => fieldsOf(types[values.length], field).length > 0);
    values.push(readValue(readFileSync(file), kind));
  }
  return values;
}

const elementsOf = ({ type, data, size }) =>
  type === 'float16' ? widen({ dtype: 'f16', data: new Uint16Array(data.buffer, data.byteOffset, size) }).data : data;

/** How one tensor differs from the expected one, if it does. Only finite floats have a tolerance. */
function differenceOf(actual, expected, absolute = ABSOLUTE) {
  if (actual === null || expected === null) return actual === expected ? undefined : 'is absent on one side';
  if (Array.isArray(expected)) {
    if (actual.length !== expected.length) return `has ${actual.length} items, not ${expected.length}`;
    return expected.map((item, i) => differenceOf(actual[i], item, absolute)).find(Boolean);
  }
  const [gotType, wantedType] = [actual, expected].map(({ type, dims }) => `${type}[${dims}]`);
  if (gotType !== wantedType) return `is ${gotType}, not ${wantedType}`;
  const [got, wanted] = [actual, expected].map(elementsOf);
  const isClose = (a, b) =>
    expected.type.startsWith('float') && Number.isFinite(b)
      ? Math.abs(a - b) <= absolute + RELATIVE * Math.abs(b)
      : Object.is(a, b);
  const at = wanted.findIndex((value, i) => !isClose(got[i], value));
  return at < 0 ? undefined : `has ${got[at]} at ${at}, not ${wanted[at]}`;
}

/** Gives a `status` of `passed`, `random`, `inexact`, `refused` or `wrong`, and a `reason` for the last three. */
export async function runCase(folder, target) {
  let session;
  try {
    session = await InferenceSession.create(path.join(folder, 'model.onnx'), { target });
    const [inputs, outputs] = [readValues(folder, 'input'), readValues(folder, 'output')];
    const results = session.runSync(Object.fromEntries(session.inputNames.map((name, i) => [name, inputs[i]])));
    const firstDifference = (absolute) =>
      outputs.flatMap((expected, i) => {
        const name = session.outputNames[i];
        const difference = differenceOf(results[name], expected, absolute);
        return difference ? `${name} ${difference}` : [];
      })[0];
    if (RANDOM_CASES.test(path.basename(folder)) && !firstDifference(Infinity)) return { status: 'random' };
    const reason = firstDifference();
    if (!reason) return { status: 'passed' };
    return { status: firstDifference(inexactCases.get(path.basename(folder))) ? 'wrong' : 'inexact', reason };
  } catch (error) {
    return { status: error.code === 'UNIMPLEMENTED' ? 'refused' : 'wrong', reason: error.message };
  } finally {
    await session?.release();
  }
}
