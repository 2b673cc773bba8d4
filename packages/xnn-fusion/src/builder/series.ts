// Power series for the inverse tangents, which need no primitive of their own.
import type { Value } from '../graph/node.js';
import { scalar } from '../graph/primitives.js';
import { add, mul, square } from './elementwise.js';

/** Up to this magnitude, which is tan(pi / 8), the series are good to the last place. */
export const SERIES_LIMIT = Math.SQRT2 - 1;

/** `x + sign * x^3 / 3 + x^5 / 5 + ...` */
function oddSeries(x: Value, sign: 1 | -1): Value {
  const terms = x.dtype === 'f64' ? 21 : 9;
  const squared = square(x);
  let sum: Value = scalar(0, x.dtype);
  for (let n = terms - 1; n >= 0; n--) sum = add(mul(sum, squared), sign ** n / (2 * n + 1));
  return mul(sum, x);
}

/** The inverse tangent, up to `SERIES_LIMIT`. */
export const smallAtan = (x: Value): Value => oddSeries(x, -1);

/** The inverse hyperbolic tangent up to `SERIES_LIMIT`, where a logarithm near 1 would lose digits. */
export const smallAtanh = (x: Value): Value => oddSeries(x, 1);
