// Pools bilinear samples of regions. An item is one row of a region's bins, and vectors run along the channels.
import { type Dim, minus, productOf, times } from '../graph/dim.js';
import { range } from '../graph/shape.js';
import type { IrOperand, Register } from '../ir/instructions.js';
import { at, type KernelBuilder, splatAt } from '../ir/kernel-builder.js';
import { advance, locateItem, repeat, seek, sweep } from '../ir/loops.js';
import { accumulate, identityLanes } from './elementwise.js';
import { store } from './lanes.js';
import type { AlignRegionsPlan } from './search-plans.js';

/** The byte offset of a line or a column that a sample reads, and its weight. */
type Tap = readonly [offset: Register, weight: Register];

interface Side {
  /** Pointers to the region's start along this axis, and to its count of samples. */
  readonly bounds: Register;
  readonly samples: Register;
  readonly length: Dim;
  readonly stride: Dim;
}

/** Calls `visit` with the two taps of each sample that a bin has along one axis. */
function forSamples(
  k: KernelBuilder,
  { bounds, samples, length, stride }: Side,
  bin: IrOperand,
  visit: (taps: Tap[]) => void,
): void {
  const size = k.move(splatAt(bounds, 8));
  const start = k.binary('fadd', k.binary('fmul', k.unary('toFloat', bin), size), splatAt(bounds));
  const sample = k.move(0.5);
  repeat(k, k.loadInt(at(samples)), () => {
    const [count, end] = [splatAt(samples), k.splat(length)].map((x) => k.unary('toFloat', x));
    const wanted = k.binary('fadd', start, k.binary('fdiv', k.binary('fmul', sample, size), count));
    const isInside = k.binary('and', k.binary('fle', -1, wanted), k.binary('fle', wanted, end));
    // NaN becomes 0 here, so that every read is in bounds.
    const place = k.binary('fmin', k.binary('fmax', wanted, 0), k.binary('fsub', end, 1));
    const [low, high] = [k.unary('floor', place), k.unary('ceil', place)];
    const fraction = k.binary('fsub', place, low);
    const tap = (position: Register, weight: Register): Tap => [
      k.scale(k.atMost(k.firstLane(k.unary('toInt', position)), minus(length, 1)), stride),
      k.binary('and', weight, isInside),
    ];
    visit([tap(low, k.binary('fsub', 1, fraction)), tap(high, fraction)]);
    k.binary('fadd', sample, 1, sample);
  });
}

export function emitAlignRegionsKernel(k: KernelBuilder, { fn, image, result: shape }: AlignRegionsPlan): void {
  const { lanes } = k.machine;
  const [x, bounds, counts, result] = range(4).map((operand) => k.argument(operand));
  const [region, row] = locateItem(k, shape.slice(0, 2));
  const pixelBytes = times(image[3], 4);
  const lineBytes = times(image[2], pixelBytes);
  seek(k, [bounds, counts], [16, 12], region);
  seek(k, [x], [times(image[1], lineBytes)], k.loadInt(at(counts)));
  seek(k, [result], [productOf([shape[2], pixelBytes])], k.item());
  const down = { bounds, samples: k.add(counts, 4), length: image[1], stride: lineBytes };
  const across = { bounds: k.add(bounds, 4), samples: k.add(counts, 8), length: image[2], stride: pixelBytes };
  const channels = { total: image[3], width: lanes, unit: lanes };

  const addSample = (lines: Tap[], columns: Tap[]): void => {
    const corners = lines.flatMap(([line]) => columns.map(([column]) => k.add(k.add(x, line), column)));
    const weights = lines.flatMap(([, a]) => columns.map(([, b]) => k.binary('fmul', a, b)));
    sweep(k, channels, [result, ...corners], [4, 4, 4, 4, 4], (count) => {
      const total = k.move(at(result));
      corners.forEach((corner, i) => {
        if (fn === 'sum') k.fma(weights[i], at(corner), total, total);
        else accumulate(k, fn, 'f32', total, k.binary('fmul', weights[i], at(corner)));
      });
      store(k, at(result), total, 'f32', 4, count);
    });
  };
  const column = k.set(0);
  repeat(k, shape[2], () => {
    sweep(k, channels, [result], [4], (count) => store(k, at(result), identityLanes(fn, 'f32'), 'f32', 4, count));
    forSamples(k, down, k.splat(row), (lines) =>
      forSamples(k, across, k.splat(column), (columns) => addSample(lines, columns)),
    );
    advance(k, [result, column], [pixelBytes, 1]);
  });
}
