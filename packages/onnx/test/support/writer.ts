// Writes small ONNX files for tests.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { Tensor } from '@heddle/onnx';

const codes = {
  float32: 1,
  uint8: 2,
  int8: 3,
  uint16: 4,
  int16: 5,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
  uint32: 12,
  uint64: 13,
  complex64: 14,
  uint4: 21,
  int4: 22,
};

/** Encodes `[field number, value]` pairs: integers as varints, `{ float }` as a float, strings and bytes as they are. */
function message(...fields) {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (value === undefined) continue;
    if (typeof value === 'string') writer.tag(number, WireType.LengthDelimited).string(value);
    else if (value instanceof Uint8Array) writer.tag(number, WireType.LengthDelimited).bytes(value);
    else if (typeof value === 'object') writer.tag(number, WireType.Bit32).float(value.float);
    else writer.tag(number, WireType.Varint).int64(BigInt(value));
  }
  return writer.finish();
}

export const repeated = (number, values) => [...values].map((value) => [number, value]);
export const bytesOf = (data) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

/** A stored tensor, with its elements as raw data unless other fields are given. */
export function stored(name, { type, dims, data }, ...fields) {
  return message(
    ...repeated(1, dims),
    [2, codes[type]],
    [8, name],
    ...(fields.length > 0 ? fields : type === 'string' ? repeated(6, data) : [[9, bytesOf(data)]]),
  );
}

/** The fields that put a stored tensor in another file. */
export const external = (entries) => [
  ...Object.entries(entries).map(([key, value]) => [13, message([1, key], [2, String(value)])]),
  [14, 1],
];

/** Marks an attribute as a float; a plain number is an integer. */
export const float = (value) => ({ float: value });

function attribute(name, value) {
  const of = (type, ...fields) => message([1, name], ...fields, [20, type]);
  if (value.reference) return of(value.kind, [21, value.reference]);
  if (Array.isArray(value) && typeof value[0] === 'string') return of(8, ...repeated(9, value));
  if (value instanceof Tensor) return of(4, [5, stored('', value)]);
  if (value instanceof Uint8Array) return of(5, [6, value]);
  if (Array.isArray(value))
    return typeof value[0] === 'object' ? of(6, ...repeated(7, value)) : of(7, ...repeated(8, value));
  if (typeof value === 'string') return of(3, [4, value]);
  return typeof value === 'object' ? of(1, [2, value]) : of(2, [3, value]);
}

/** A node named after its first output. `op` may have a domain before a colon. */
export function node(op, inputs, outputs, attributes = {}) {
  const [opType, domain] = op.split(':').reverse();
  const fields = Object.entries(attributes).map(([name, value]) => [5, attribute(name, value)]);
  return message(...repeated(1, inputs), ...repeated(2, outputs), [3, `make_${outputs[0]}`], [4, opType], ...fields, [
    7,
    domain,
  ]);
}

function port([name, { type, dims, within = [] }]) {
  if (!type) return message([1, name]);
  const shape = dims && message(...dims.map((size) => [1, message([typeof size === 'string' ? 2 : 1, size])]));
  const wrap = (held, kind) => message([{ sequence: 4, optional: 9 }[kind], message([1, held])]);
  return message([1, name], [2, within.reduceRight(wrap, message([1, message([1, codes[type]], [2, shape])]))]);
}

/** Inputs and outputs are `{ type, dims?, within? }` by name. `within` lists the containers around a tensor. */
export function graph({ nodes = [], inputs = {}, outputs = {}, initializers = [], sparse = [] }) {
  return message(
    ...repeated(1, nodes),
    [2, 'graph'],
    ...repeated(5, initializers),
    ...sparse.map((values) => [15, message([1, values])]),
    ...repeated(11, Object.entries(inputs).map(port)),
    ...repeated(12, Object.entries(outputs).map(port)),
  );
}

/** A function in the domain `local`. An attribute without a default is `undefined`. */
export function localFunction(name, { inputs, outputs, nodes, attributes = {} }) {
  return message(
    [1, name],
    ...repeated(4, inputs),
    ...repeated(5, outputs),
    ...Object.entries(attributes).map(([key, value]) => (value === undefined ? [6, key] : [11, attribute(key, value)])),
    ...repeated(7, nodes),
    [9, message([1, ''], [2, 17])],
    [9, message([1, 'local'], [2, 1])],
    [10, 'local'],
  );
}

export function model({ opset = 17, domains = {}, functions = [], ...parts }) {
  const opsets = Object.entries({ '': opset, ...domains }).map(([domain, version]) =>
    message([1, domain], [2, version]),
  );
  return message([1, 8], [7, graph(parts)], ...repeated(8, opsets), ...repeated(25, functions));
}
