import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { readTensor } from '@heddle/onnx/tools';
import type { TensorData } from '@heddle/types';
import { toTensorData } from '../engines/engine.js';

/** The sample inputs or outputs in a model's folder, in order. */
export function readSamples(folder: string, role: 'input' | 'output'): TensorData[] {
  const tensors: TensorData[] = [];
  for (;;) {
    const file = path.join(folder, 'test_data_set_0', `${role}_${tensors.length}.pb`);
    if (!existsSync(file)) return tensors;
    tensors.push(toTensorData(readTensor(readFileSync(file)).tensor));
  }
}
