// Writes a small ONNX model. The field numbers are those of onnx.proto.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import type { TensorData } from '@heddle/types';

export interface OnnxNode {
  readonly op: string;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  /** Integers, or lists of them. */
  readonly attributes?: Readonly<Record<string, number | readonly number[]>>;
}

export interface OnnxGraph {
  readonly nodes: readonly OnnxNode[];
  readonly inputs: ReadonlyMap<string, TensorData>;
  readonly weights: ReadonlyMap<string, TensorData>;
  readonly outputs: readonly string[];
}

type Field = readonly [number: number, value: number | string | Uint8Array];

const IR_VERSION = 9;
const OPSET = 20;
const FLOAT = 1;
// onnx.proto's AttributeType.
const INT = 2;
const INTS = 7;

function message(...fields: Field[]): Uint8Array {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === 'number') writer.tag(number, WireType.Varint).int64(value);
    else if (typeof value === 'string') writer.tag(number, WireType.LengthDelimited).string(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(value);
  }
  return writer.finish();
}

const repeated = (number: number, values: readonly Field[1][]): Field[] => values.map((value) => [number, value]);

const attribute = ([name, value]: [string, number | readonly number[]]): Uint8Array =>
  typeof value === 'number'
    ? message([1, name], [3, value], [20, INT])
    : message([1, name], ...repeated(8, value), [20, INTS]);

const node = ({ op, inputs, outputs, attributes = {} }: OnnxNode): Uint8Array =>
  message(
    ...repeated(1, inputs),
    ...repeated(2, outputs),
    [4, op],
    ...repeated(5, Object.entries(attributes).map(attribute)),
  );

function weight([name, { shape, data }]: [string, TensorData]): Uint8Array {
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return message(...repeated(1, shape), [2, FLOAT], [8, name], [9, bytes]);
}

function input([name, { shape }]: [string, TensorData]): Uint8Array {
  const dimensions = shape.map((size) => message([1, size]));
  const type = message([1, FLOAT], [2, message(...repeated(1, dimensions))]);
  return message([1, name], [2, message([1, type])]);
}

/** Inputs and weights are floats. The outputs' types are left for the runtime to infer. */
export function writeModel({ nodes, inputs, weights, outputs }: OnnxGraph): Uint8Array {
  const results = outputs.map((name) => message([1, name]));
  const graph = message(
    ...repeated(1, nodes.map(node)),
    [2, 'kernel'],
    ...repeated(5, [...weights].map(weight)),
    ...repeated(11, [...inputs].map(input)),
    ...repeated(12, results),
  );
  return message([1, IR_VERSION], [7, graph], [8, message([2, OPSET])]);
}
