import { optionChecker, type Shape } from '@heddle/types';
import { toTensorData } from '../graph/host-data.js';
import type { Value } from '../graph/node.js';
import { gather, literal } from '../graph/primitives.js';
import { checkType, invalid, range, showShape } from '../graph/shape.js';
import { add, mul, sub } from './elementwise.js';
import { positions } from './indexing.js';
import { checkFloat, checkList, checkValue, widened } from './operands.js';

/** Options of `resize`. */
export interface ResizeOptions {
  /** `linear` (the default) is bilinear when two axes change. */
  mode?: 'linear' | 'nearest';
  /** Lines up the centres of the first and last elements. By default their outer edges line up. */
  alignCorners?: boolean;
}

const checkResizeOptions = optionChecker<ResizeOptions>('resize', { mode: true, alignCorners: true });

/** Resamples `x` to another shape of the same rank. */
export function resize<Type = never>(x: Value<Type>, shape: Shape, options: ResizeOptions = {}): Value<Type> {
  checkResizeOptions(options);
  const { mode = 'linear', alignCorners = false } = options;
  if (mode !== 'linear' && mode !== 'nearest') invalid(`resize: the mode must be 'linear' or 'nearest', not ${mode}.`);
  checkList(shape, (mode === 'linear' ? checkFloat : checkValue)(x, 'resize').shape.length, 0, 'resize: the shape');
  checkType({ dtype: x.dtype, shape }, 'resize');

  const resizeAxis = (y: Value, size: number, axis: number): Value => {
    const length = y.shape[axis];
    if (size === length) return y;
    if (length === 0) invalid(`resize: ${showShape(x.shape)} is empty, and cannot fill ${showShape(shape)}.`);
    const sources = range(size).map((i) => {
      const source = alignCorners ? (i * (length - 1)) / Math.max(size - 1, 1) : ((i + 0.5) * length) / size - 0.5;
      return Math.min(Math.max(source, 0), length - 1);
    });
    const pick = (round: (source: number) => number): Value => gather(y, positions(sources.map(round)), axis);
    if (mode === 'nearest') return pick(Math.round);
    const weights = toTensorData(
      sources.map((source) => source % 1),
      shape.slice(axis).fill(1).with(0, size),
      y.dtype,
      'resize',
    );
    const low = pick(Math.floor);
    return add(low, mul(sub(pick(Math.ceil), low), literal(weights)));
  };
  // The last axis first, while there are fewest rows to pick from element by element.
  const resizeAll = (y: Value): Value => shape.reduceRight(resizeAxis, y);
  return mode === 'linear' ? widened([x], resizeAll) : resizeAll(x);
}
