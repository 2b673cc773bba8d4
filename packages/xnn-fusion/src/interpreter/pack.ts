import type { TensorData } from '@heddle/types';
import type { OpOf } from '../graph/node.js';
import { densify, forEachRun, type Strided } from './strided.js';

/** Every weight of a model goes through here before its first run, so it is one pass, with no array in between. */
export function pack({ batchRank }: OpOf<'pack'>, [matrix, scales]: readonly Strided[], out: TensorData): void {
  const [panels, , panel] = out.shape.slice(-3);
  const rank = matrix.shape.length;
  const [columns, columnStep] = [matrix.shape[rank - 1], matrix.strides[rank - 1]];
  const [from, to] = [matrix.data, out.data] as Float32Array[];
  const allFactors = scales && (densify(scales) as Float32Array);
  const factors = new Float64Array(panel).fill(1);
  const depthShape = matrix.shape.slice(batchRank, -1);

  let next = 0;
  const copyRows = (source: number, step: number, rows: number, width: number): void => {
    let at = next;
    for (; rows > 0; rows--, source += step, at += panel) {
      for (let i = 0, j = source; i < width; i++, j += columnStep) to[at + i] = from[j] * factors[i];
      for (let i = width; i < panel; i++) to[at + i] = 0;
    }
    next = at;
  };
  const packOne = (offset: number): void => {
    for (let first = 0; first < panels * panel; first += panel) {
      const width = Math.min(panel, columns - first);
      for (let i = 0; allFactors && i < width; i++) factors[i] = allFactors[(first + i) % allFactors.length];
      const layout = { offset: offset + first * columnStep, strides: matrix.strides.slice(batchRank, -1) };
      forEachRun(depthShape, [layout], (starts, steps, rows) => copyRows(starts[0], steps[0], rows, width));
    }
  };
  forEachRun(matrix.shape.slice(0, batchRank), [matrix], ([start], [step], count) => {
    for (let i = 0; i < count; i++) packOne(start + i * step);
  });
}
