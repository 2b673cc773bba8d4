// Running sums and products.
import type { Value } from '@heddle/xnn-fusion';
import { isFloat } from '../../element-types.js';
import { flag } from '../attributes.js';
import { type Form, form } from '../operator.js';
import { workingType } from '../support/floats.js';
import { integerOf } from '../support/shape-inputs.js';
import { axisOf } from '../support/shapes.js';

/** Each pass combines elements twice as far apart as the last, so a length of n takes log2(n) passes. */
const scan = (since: number, fn: 'add' | 'mul', identity: number): Form =>
  form({
    since,
    inputs: 2,
    shapeInputs: [1],
    attributes: { exclusive: flag(false), reverse: flag(false) },
    lower(g, [x, axis], { exclusive, reverse }) {
      const at = axisOf(integerOf(g, axis, 'axis'), x.shape.length);
      const length = x.shape[at];
      if (length === 0) return x;
      const shifted = (y: Value, by: number): Value => {
        const kept = g.split(y, reverse ? [by, length - by] : [length - by, by], at)[reverse ? 1 : 0];
        const fill = g.broadcast(g.scalar(identity, y.dtype), y.shape.with(at, by));
        return g.concatenate(reverse ? [kept, fill] : [fill, kept], at);
      };
      let y = isFloat(x.dtype) ? g.convert(x, workingType(x.dtype)) : x;
      if (exclusive) y = shifted(y, 1);
      for (let by = 1; by < length; by *= 2) y = g[fn](y, shifted(y, by));
      return g.convert(y, x.dtype);
    },
  });

export const CumSum = scan(11, 'add', 0);
export const CumProd = scan(26, 'mul', 1);
