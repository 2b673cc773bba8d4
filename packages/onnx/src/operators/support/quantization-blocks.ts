// Weights whose elements share a scale in blocks.
import type { DequantizeOptions, Subgraph, Value } from '@heddle/xnn-fusion';
import { range } from './shapes.js';

/**
 * `(x - zero) * scale` for 8-bit or 4-bit elements of either sign, in blocks along any axis.
 * @param options Its `zeros` serves where there is no tensor of those.
 */
export function dequantizeAlong(
  g: Subgraph,
  axis: number,
  [x, scales, zeros]: readonly [Value, Value, Value | undefined],
  options: DequantizeOptions & { bits: number; zeros?: number },
): Value {
  const last = x.dims.length - 1;
  const swap = (part: Value): Value =>
    g.transpose(
      part,
      range(last + 1)
        .with(axis, last)
        .with(last, axis),
    );
  // `g.dequantize` takes unsigned codes. Flipping a signed code's highest bit adds half its range, so the same is added
  // to the zero points.
  const shift = x.dtype === 'u8' ? 0 : 2 ** (options.bits - 1);
  const codes = shift === 0 ? x : g.xor(g.convert(x, 'u8'), shift);
  const points = zeros ? swap(g.add(g.convert(zeros, 'f32'), shift)) : (options.zeros ?? 0) + shift;
  return swap(g.dequantize(swap(codes), swap(scales), { ...options, zeros: points }));
}
