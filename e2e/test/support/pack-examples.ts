// Turns the first example of an installed README into files.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { Tensor } from '@heddle/onnx';
import { model, node, stored } from '../../../packages/onnx/test/support/writer.js';

const readmeOf = (project, name) => readFileSync(path.join(project, 'node_modules', name, 'README.md'), 'utf8');

function asCommonJs(source) {
  const body = source
    .replace(/^import (\{[^}]*\}) from ('[^']+');$/gm, 'const $1 = require($2);')
    .replaceAll('import.meta.url', "require('node:url').pathToFileURL(__filename).href");
  return `(async () => {\n${body}})();\n`;
}

/** Writes example.mjs and example.cjs, and the files that come first, each named by a comment on its first line. */
export function writeExample(project, name) {
  for (const [, source] of readmeOf(project, name).matchAll(/^```[jt]s\n(.*?)^```$/gms)) {
    const file = /^\/\/ (\w+\.mjs)/.exec(source)?.[1] ?? 'example.mjs';
    writeFileSync(path.join(project, file), source);
    if (file === 'example.mjs') return writeFileSync(path.join(project, 'example.cjs'), asCommonJs(source));
  }
  throw new Error(`The README of ${name} has no example.`);
}

/** A model of MNIST's shape. Score `k` of a blank picture is 784 × sigmoid(0) × k = 392 k. */
export function writeMnist(project, batch: number | string = 1) {
  const weights = Float32Array.from({ length: 7840 }, (_, index) => index % 10);
  const bytes = model({
    inputs: { picture: { type: 'float32', dims: [batch, 1, 28, 28] } },
    outputs: { scores: { type: 'float32', dims: [batch, 10] } },
    initializers: [stored('weights', new Tensor('float32', weights, [784, 10]))],
    nodes: [
      node('Sigmoid', ['picture'], ['grey']),
      node('Flatten', ['grey'], ['row']),
      node('MatMul', ['row', 'weights'], ['scores']),
    ],
  });
  writeFileSync(path.join(project, 'mnist.onnx'), bytes);
}

export const printedScores = /^Float32Array\(10\) \[\s+0,\s+392,\s+784,[\s\d,]+3136,\s+3528\s+\]\n$/;
