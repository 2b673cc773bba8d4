import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import type { TensorData } from '@heddle/types';

const types = { 1: ['f32', Float32Array], 6: ['i32', Int32Array], 7: ['i64', BigInt64Array] } as const;

function* readPacked(bytes: Uint8Array): Generator<number> {
  const reader = new BinaryReader(bytes);
  while (reader.pos < reader.len) yield reader.int32();
}

/** Reads a TensorProto that has raw data, as the samples do. */
function readTensor(file: string): TensorData {
  const reader = new BinaryReader(readFileSync(file));
  const shape: number[] = [];
  let code = 0;
  let raw: ArrayBuffer | undefined;
  while (reader.pos < reader.len) {
    const [field, wireType] = reader.tag();
    if (field === 1 && wireType === WireType.Varint) shape.push(reader.int32());
    else if (field === 1) shape.push(...readPacked(reader.bytes()));
    else if (field === 2) code = reader.int32();
    else if (field === 9) raw = Uint8Array.from(reader.bytes()).buffer;
    else reader.skip(wireType);
  }
  if (!raw || !(code in types)) throw new Error(`${file} does not hold raw float32, int32 or int64 data.`);
  const [dtype, array] = types[code as keyof typeof types];
  return { dtype, shape, data: new array(raw) };
}

/** The sample inputs or outputs in a model's folder, in order. */
export function readSamples(folder: string, role: 'input' | 'output'): TensorData[] {
  const tensors: TensorData[] = [];
  for (;;) {
    const file = path.join(folder, 'test_data_set_0', `${role}_${tensors.length}.pb`);
    if (!existsSync(file)) return tensors;
    tensors.push(readTensor(file));
  }
}
