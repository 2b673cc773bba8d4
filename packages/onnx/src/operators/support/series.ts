// Inverse tangents, which the builder lacks, written with the functions that it has so that they compile.
import type { Subgraph, Value } from '@heddle/xnn-fusion';

/** Up to this magnitude, which is tan(pi / 8), the series are good to the last place. */
export const SERIES_LIMIT = Math.SQRT2 - 1;

/** `x + sign * x^3 / 3 + x^5 / 5 + ...` */
function oddSeries(g: Subgraph, x: Value, sign: 1 | -1): Value {
  const terms = x.dtype === 'f64' ? 21 : 9;
  const square = g.square(x);
  let sum = g.scalar(0, x.dtype);
  for (let n = terms - 1; n >= 0; n--) sum = g.add(g.mul(sum, square), sign ** n / (2 * n + 1));
  return g.mul(sum, x);
}

/** The inverse hyperbolic tangent up to `SERIES_LIMIT`, where a logarithm near 1 would lose digits. */
export const smallAtanh = (g: Subgraph, x: Value): Value => oddSeries(g, x, 1);

export function atan(g: Subgraph, x: Value): Value {
  const isSteep = g.greater(g.abs(x), 1);
  const slope = g.select(isSteep, g.div(1, x), x);
  const halfSlope = g.div(slope, g.add(g.sqrt(g.add(g.square(slope), 1)), 1));
  const angle = g.mul(oddSeries(g, halfSlope, -1), 2);
  const rightAngle = g.select(g.less(x, 0), g.scalar(-Math.PI / 2, x.dtype), Math.PI / 2);
  return g.select(isSteep, g.sub(rightAngle, angle), angle);
}
