import { isDeepStrictEqual } from 'node:util';
import type { Tensor } from '@heddle/onnx';
import { quote } from '../errors.js';
import { showShape } from '../print/figures.js';
import { valuesOf } from '../tensors/elements.js';

type Outputs = Readonly<Record<string, Tensor>>;

/** The greatest difference between two elements, as a share of the greatest magnitude expected. */
function differenceOf(actual: Tensor, expected: Tensor): number {
  const [ours, theirs] = [valuesOf(actual), valuesOf(expected)];
  let [difference, magnitude] = [0, 0];
  for (let i = 0; i < theirs.length; i++) {
    const [a, b] = [Number(ours[i]), Number(theirs[i])];
    if (Number.isFinite(b)) magnitude = Math.max(magnitude, Math.abs(b));
    if (!Object.is(a, b)) difference = Math.max(difference, Number.isNaN(a - b) ? Infinity : Math.abs(a - b));
  }
  return difference && difference / magnitude;
}

/** How far apart the outputs that differ most are, as a number and in words. */
export function compareOutputs(actual: Outputs, expected: Outputs): { difference: number; text: string } {
  const found = Object.keys(expected).map((name) => {
    const tensor = actual[name];
    const [ours, theirs] = [tensor, expected[name]].map(({ type, dims }) => `${type} ${showShape(dims)}`);
    if (ours !== theirs) return { difference: Infinity, text: `${quote(name)} is ${ours} here and ${theirs} there` };
    if (tensor.type === 'string') {
      const difference = isDeepStrictEqual(tensor.data, expected[name].data) ? 0 : Infinity;
      return { difference, text: `${quote(name)} holds other strings` };
    }
    const difference = differenceOf(tensor, expected[name]);
    return { difference, text: `${quote(name)} differs by ${difference.toPrecision(2)} of its largest value` };
  });
  return found.reduce((worst, next) => (next.difference > worst.difference ? next : worst));
}
