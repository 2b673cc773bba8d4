// The reference meaning of the ops that branch on their data.
import type { TensorData } from '@heddle/types';
import type { OpOf, ReduceFn } from '../graph/ops.js';
import { range } from '../graph/shape.js';
import { identityOf, reducers } from './reductions.js';
import { type ScalarFn, scalarFn } from './scalar-fns.js';
import { densify, type Strided } from './strided.js';

const f32 = Math.fround;

const numbersIn = (inputs: readonly Strided[]): Float64Array[] => inputs.map(densify) as Float64Array[];

const combinerOf = (fn: ReduceFn): ScalarFn => scalarFn(reducers[fn], 'f64', 'f64');

export function walkTrees({ fn }: OpOf<'trees'>, inputs: readonly Strided[], { shape, data }: TensorData): void {
  const [x, thresholds, links, roots, values] = numbersIn(inputs);
  const combine = combinerOf(fn);
  const [[rows, sets, width], features, trees] = [shape, inputs[0].shape[1], inputs[3].shape[1]];
  const totals = new Float64Array(data.length).fill(identityOf(fn, 'f64') as number);
  for (let row = 0; row < rows; row++) {
    for (let tree = 0; tree < roots.length; tree++) {
      let node = roots[tree];
      while (links[3 * node] >= 0)
        node = links[3 * node + (x[row * features + links[3 * node]] <= thresholds[node] ? 1 : 2)];
      const first = (row * sets + Math.floor(tree / trees)) * width;
      for (let i = 0; i < width; i++)
        totals[first + i] = combine(totals[first + i], values[node * width + i], 0) as number;
    }
  }
  (data as Float64Array).set(totals);
}

export function findNonZero(_: unknown, inputs: readonly Strided[], { data }: TensorData): void {
  const result = data as Int32Array;
  numbersIn(inputs)[0].forEach((flag, position) => flag && (result[++result[0]] = position));
}

function overlapOf(a: Float64Array, b: Float64Array): number {
  const area = (box: ArrayLike<number>): number => f32(f32(box[2] - box[0]) * f32(box[3] - box[1]));
  const [height, width] = [0, 1].map((i) => Math.max(f32(Math.min(a[i + 2], b[i + 2]) - Math.max(a[i], b[i])), 0));
  const shared = f32(height * width);
  return f32(shared / f32(f32(area(a) + area(b)) - shared));
}

export function suppress(
  _: unknown,
  inputs: readonly Strided[],
  { shape: [images, classes, limit], data }: TensorData,
): void {
  const [boxes, ranks, [most]] = numbersIn(inputs);
  const count = inputs[0].shape[1];
  for (let row = 0; row < images * classes; row++) {
    const own = ranks.subarray(row * count);
    const boxAt = (i: number): Float64Array => boxes.subarray(4 * (Math.floor(row / classes) * count + i));
    const kept: number[] = [];
    const candidates = range(count).filter((i) => own[i] > -(2 ** 31));
    for (const i of candidates.sort((a, b) => own[b] - own[a])) {
      if (kept.length < limit && !kept.some((better) => overlapOf(boxAt(better), boxAt(i)) > most)) kept.push(i);
    }
    (data as Int32Array).fill(-1, row * limit, (row + 1) * limit).set(kept, row * limit);
  }
}

/** The positions that a bin's samples read along one axis, each with its weight. */
function tapsOf(start: number, size: number, samples: number, bin: number, length: number): [number, number][] {
  return range(samples).flatMap((i): [number, number][] => {
    const wanted = f32(f32(start + f32(bin * size)) + f32(f32((i + 0.5) * size) / samples));
    const share = Number(wanted >= -1 && wanted <= length);
    const place = Math.min(wanted > 0 ? wanted : 0, length - 1);
    return [
      [Math.floor(place), share * (1 - (place % 1))],
      [Math.ceil(place), share * (place % 1)],
    ];
  });
}

export function alignRegions(
  { fn }: OpOf<'alignRegions'>,
  inputs: readonly Strided[],
  { shape, data }: TensorData,
): void {
  const [x, bounds, counts] = numbersIn(inputs);
  const combine = combinerOf(fn);
  const [[regions, rows, columns, channels], [, height, width]] = [shape, inputs[0].shape];
  for (let bin = 0; bin < regions * rows * columns; bin++) {
    const region = Math.floor(bin / (rows * columns));
    const [top, left, binHeight, binWidth] = bounds.subarray(4 * region, 4 * region + 4);
    const [image, down, across] = counts.subarray(3 * region, 3 * region + 3);
    const totals = new Float64Array(channels).fill(identityOf(fn, 'f64') as number);
    for (const [line, a] of tapsOf(top, binHeight, down, Math.floor(bin / columns) % rows, height)) {
      for (const [column, b] of tapsOf(left, binWidth, across, bin % columns, width)) {
        const first = ((image * height + line) * width + column) * channels;
        for (let c = 0; c < channels; c++) totals[c] = combine(totals[c], a * b * x[first + c], 0) as number;
      }
    }
    (data as Float64Array).set(totals, bin * channels);
  }
}
