// Running sums and products.
import { flag } from '../attributes.js';
import { type Form, form } from '../operator.js';
import { integerOf } from '../support/shape-inputs.js';

const scan = (since: number, fn: 'cumsum' | 'cumprod'): Form =>
  form({
    since,
    inputs: 2,
    shapeInputs: [1],
    attributes: { exclusive: flag(false), reverse: flag(false) },
    lower: (g, [x, axis], { exclusive, reverse }) => g[fn](x, integerOf(g, axis, 'axis'), { exclusive, reverse }),
  });

export const CumSum = scan(11, 'cumsum');
export const CumProd = scan(26, 'cumprod');
