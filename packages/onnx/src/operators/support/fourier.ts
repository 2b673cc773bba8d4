// The discrete Fourier transform of any length, as matrix products.
import type { Shape } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { checkCount, tabulate } from './tables.js';

/** Complex numbers, or real ones if there is no imaginary part. */
export interface Signal {
  readonly re: Value;
  readonly im?: Value;
}

export type Complex = Required<Signal>;

/** The longest transform that is one matrix, which then takes 2 MiB. Longer ones are split. */
const MAX_DIRECT = 512;

export const eachPart = <T extends Signal>(x: T, apply: (part: Value) => Value): T =>
  ({ re: apply(x.re), im: x.im && apply(x.im) }) as T;

const conjugate = <T extends Signal>(g: Subgraph, x: T): T => ({ ...x, im: x.im && g.neg(x.im) });

/** Cuts the last axis to a length, or fills it with zeros up to it. */
export function withLength(g: Subgraph, x: Value, length: number): Value {
  const last = x.shape.length - 1;
  const padding = x.shape.map((size, axis) => [0, axis === last ? Math.max(length - size, 0) : 0] as const);
  return g.slice(g.pad(x, padding), new Array<number>(last + 1).fill(0), x.shape.with(last, length));
}

function multiply(g: Subgraph, fn: 'mul' | 'dot', a: Signal, b: Complex): Complex {
  const [re, im] = [g[fn](a.re, b.re), g[fn](a.re, b.im)];
  return a.im ? { re: g.sub(re, g[fn](a.im, b.im)), im: g.add(im, g[fn](a.im, b.re)) } : { re, im };
}

/** A table of `exp(-2 pi i * power / order)`, in which the multiples of a quarter turn are exact. */
function roots(
  g: Subgraph,
  { dtype }: Value,
  shape: Shape,
  order: number,
  power: (row: number, column: number) => number,
): Complex {
  const part = (fn: (angle: number) => number): Value => {
    const values = new Float64Array(checkCount(order)).map((_, k) => {
      const value = fn((-2 * Math.PI * k) / order);
      return (4 * k) % order === 0 ? Math.round(value) : value;
    });
    return tabulate(g, shape, dtype, (row, column) => values[power(row, column) % order]);
  };
  return { re: part(Math.cos), im: part(Math.sin) };
}

/** Cooley and Tukey's step: transforms of the columns of a matrix, a rotation, and transforms of its rows. */
function factored(g: Subgraph, x: Signal, rows: number, columns: number): Complex {
  const [batch, length] = x.re.shape;
  const flipped = <T extends Signal>(y: T, height: number, width: number): T =>
    eachPart(y, (part) => g.transpose(g.reshape(part, [batch, height, width]), [0, 2, 1]));
  const rotation = roots(g, x.re, [columns, rows], length, (n, k) => n * k);
  const rotated = multiply(g, 'mul', fourier(g, flipped(x, rows, columns)), rotation);
  return flipped(fourier(g, flipped(rotated, columns, rows)), rows, columns);
}

/** Bluestein's way for a prime length: a convolution with a chirp, by transforms whose length is a power of two. */
function chirped(g: Subgraph, x: Signal): Complex {
  const length = x.re.shape[1];
  const size = 2 ** Math.ceil(Math.log2(2 * length));
  const chirp = roots(g, x.re, [length], 2 * length, (_, n) => n * n);
  const kernel = roots(g, x.re, [size], 2 * length, (_, n) => Math.min(n, size - n) ** 2);
  const padded = eachPart(multiply(g, 'mul', x, chirp), (part) => withLength(g, part, size));
  const product = multiply(g, 'mul', fourier(g, padded), fourier(g, conjugate(g, kernel)));
  const convolved = eachPart(inverseFourier(g, product), (part) => withLength(g, part, length));
  return multiply(g, 'mul', convolved, chirp);
}

/** The first `bins` frequencies of the transform along the last axis. */
export function fourier(g: Subgraph, x: Signal, bins?: number): Complex {
  const { shape } = x.re;
  const length = checkCount(shape[shape.length - 1]);
  const kept = bins ?? length;
  if (length <= MAX_DIRECT) {
    const matrix = roots(g, x.re, [length, kept], length, (n, k) => n * k);
    return multiply(g, 'dot', x, matrix);
  }
  let rows = Math.floor(Math.sqrt(length));
  while (length % rows !== 0) rows--;
  const flat = eachPart(x, (part) => g.reshape(part, [-1, length]));
  const all = rows > 1 ? factored(g, flat, rows, length / rows) : chirped(g, flat);
  return eachPart(all, (part) => withLength(g, g.reshape(part, shape), kept));
}

export function inverseFourier(g: Subgraph, x: Signal): Complex {
  const length = x.re.shape[x.re.shape.length - 1];
  return eachPart(conjugate(g, fourier(g, conjugate(g, x))), (part) => g.div(part, length));
}
