// The files that the samples in the READMEs name.
import { copyFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { Tensor } from '@heddle/onnx';
import { model, node, stored } from '../../../packages/onnx/test/support/writer.js';
import { writeMnist } from '../../test/support/pack-examples.js';
import { root } from '../../test/support/pack-workspaces.js';

/** The mean of each colour of a picture, as the scores of three classes. */
const classifier = model({
  inputs: { x: { type: 'float32', dims: ['batch', 3, 224, 224] } },
  outputs: { scores: { type: 'float32', dims: ['batch', 3] } },
  nodes: [node('GlobalAveragePool', ['x'], ['means']), node('Flatten', ['means'], ['scores'])],
});

function npyOfZeros(shape) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${shape.join(', ')}), }`.padEnd(117) + '\n';
  const elements = Buffer.alloc(shape.reduce((bytes, size) => bytes * size, 4));
  return Buffer.concat([Buffer.from(`\x93NUMPY\x01\0\x76\0${header}`, 'latin1'), elements]);
}

export function writeSampleFiles(project) {
  const files = {
    'package.json': '{}',
    'model.onnx': classifier,
    'net.onnx': classifier,
    'classes.txt': 'red\ngreen\nblue\n',
    'a.npy': npyOfZeros([1, 3, 224, 224]),
    'input_0.pb': stored('picture', new Tensor('float32', new Float32Array(784), [1, 1, 28, 28])),
  };
  for (const [name, contents] of Object.entries(files)) writeFileSync(path.join(project, name), contents);
  // A picture is known by its contents, whatever its name.
  for (const name of ['line.png', 'cat.jpg'])
    copyFileSync(path.join(root, 'apps/cli/assets/line.png'), path.join(project, name));
  writeMnist(project);
}
