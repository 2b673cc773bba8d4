import type { TensorData } from '@heddle/types';
import type { OpOf } from '../graph/ops.js';
import { extentOf, matrixOf, sidesOf, stridesOfSide } from '../graph/winograd.js';
import { asStrided, type Strided } from './strided.js';

/** One result along a spatial axis: its offset, and the offsets and factors of what it sums. */
interface Sum {
  readonly to: number;
  readonly from: readonly (readonly [offset: number, factor: number])[];
}

function sumsAlong({ stage, axes }: OpOf<'winograd'>, spatial: number, x: Strided, out: Strided): Sum[] {
  const { blocks, source, target } = sidesOf(stage, axes[spatial], spatial, x.shape, out.shape);
  const matrix = matrixOf(stage, axes[spatial]);
  const [[fromBlock, fromStep], [toBlock, toStep]] = [
    stridesOfSide(source, x.strides),
    stridesOfSide(target, out.strides),
  ];
  const sums: Sum[] = [];
  for (let block = 0; block < blocks; block++) {
    const [first, end] = extentOf(source, block, matrix[0].length);
    matrix.slice(...extentOf(target, block, matrix.length)).forEach((row, position) => {
      const from = row.map((factor, i) => [block * fromBlock + (i - source.before) * fromStep, factor] as const);
      sums.push({
        to: block * toBlock + position * toStep,
        from: from.filter(([, factor], i) => i >= first && i < end && factor !== 0),
      });
    });
  }
  return sums;
}

export function transformWinograd(op: OpOf<'winograd'>, [x]: readonly Strided[], result: TensorData): void {
  const out = asStrided(result);
  const [downs, acrosses] = [0, 1].map((spatial) => sumsAlong(op, spatial, x, out));
  const [data, channels, channelStep] = [x.data as Float32Array, x.shape.at(-1) ?? 0, x.strides.at(-1) ?? 0];
  for (let n = 0; n < x.shape[0]; n++) {
    for (const down of downs) {
      for (const across of acrosses) {
        const totals = new Float64Array(channels);
        for (const [line, a] of down.from) {
          for (const [row, b] of across.from) {
            const at = x.offset + n * x.strides[0] + line + row;
            for (let c = 0; c < channels; c++) totals[c] += a * b * data[at + c * channelStep];
          }
        }
        (out.data as Float32Array).set(totals, n * out.strides[0] + down.to + across.to);
      }
    }
  }
}
