import { optionChecker, type Shape } from '@heddle/types';
import { plus, productOf, remainder, times } from '../graph/dim.js';
import { toTensorData } from '../graph/host-data.js';
import { makeNode, type Node, type Value } from '../graph/node.js';
import { literal, reshape } from '../graph/primitives.js';
import { decide, isAtLeast } from '../graph/scope.js';
import { range } from '../graph/shape.js';
import { div, mul } from './elementwise.js';
import { checkFloat, checkNumeric, widened } from './operands.js';
import {
  checkFits,
  pinAxis,
  resolveWindow,
  spanOf,
  type SpatialAxis,
  spatialShape,
  unitAxis,
  WINDOW_OPTIONS,
  windowAxis,
  type WindowOptions,
} from './window.js';

/** Options of `maxPool`. */
export interface PoolOptions extends WindowOptions {
  /** Also takes a last window that hangs over the end, provided that it starts before the padding there. */
  ceil?: boolean;
}

/** Options of `averagePool`. */
export interface AveragePoolOptions extends PoolOptions {
  /** Counts padding as zeros. By default only real elements are averaged. */
  countPadding?: boolean;
}

function resolvePool(x: Value, sizes: Shape, options: PoolOptions, what: string): SpatialAxis[] {
  const axes = resolveWindow(spatialShape(x, what), sizes, options, what).map((axis) => {
    const { input, before, after, stride, output } = axis;
    const overhangs =
      options.ceil &&
      decide(remainder(plus(input, before + after - spanOf(axis)), stride)) !== 0 &&
      !isAtLeast(times(output, stride), plus(input, before));
    return overhangs ? { ...axis, output: plus(output, 1) } : axis;
  });
  checkNumeric(x.dtype, what);
  checkFits(axes, what);
  return axes;
}

function pool(fn: 'max' | 'sum', x: Node, axes: readonly SpatialAxis[]): Node {
  const [batch] = x.dims;
  const channels = x.dims[x.dims.length - 1];
  const shape = [batch, ...axes.map((axis) => axis.output), channels];
  if (axes.length === 2) {
    return makeNode({ kind: 'pool', fn, window: [windowAxis(axes[0]), windowAxis(axes[1])] }, [x], x.dtype, shape);
  }
  if (axes.length === 1) return reshape(pool(fn, reshape(x, x.dims.toSpliced(1, 0, 1)), [unitAxis, ...axes]), shape);
  // Three axes: each plane first, then along the depth, with a whole plane as the channels.
  const [depth, ...plane] = axes;
  const planes = pool(fn, reshape(x, [times(batch, depth.input), ...x.dims.slice(2)]), plane);
  return reshape(pool(fn, reshape(planes, [batch, depth.input, productOf(shape.slice(2))]), [depth]), shape);
}

const checkMaxPoolOptions = optionChecker<PoolOptions>('maxPool', { ...WINDOW_OPTIONS, ceil: true });

/** The largest element under each window of [batch, ...spatial, channels]. Strides default to 1. */
export function maxPool<Type = never>(x: Value<Type>, sizes: Shape, options: PoolOptions = {}): Value<Type> {
  checkMaxPoolOptions(options);
  const axes = resolvePool(x, sizes, options, 'maxPool');
  return widened([x], (x) => pool('max', x, axes));
}

/** How many positions each window along an axis averages. */
function counts(axis: SpatialAxis, { countPadding, ceil }: AveragePoolOptions): number[] {
  if (!ceil && axis.output !== 0 && (countPadding || axis.before + axis.after === 0)) return [axis.size];
  const { size, stride, dilation, before, after, input, output } = pinAxis(axis);
  const [low, high] = countPadding ? [-before, input + after] : [0, input];
  return range(output).map((o) => {
    const start = o * stride - before;
    const tapsBelow = (limit: number): number => Math.min(Math.max(Math.ceil((limit - start) / dilation), 0), size);
    return tapsBelow(high) - tapsBelow(low);
  });
}

const checkAveragePoolOptions = optionChecker<AveragePoolOptions>('averagePool', {
  ...WINDOW_OPTIONS,
  ceil: true,
  countPadding: true,
});

/** The mean under each window of [batch, ...spatial, channels]. Strides default to 1. */
export function averagePool<Type = never>(x: Value<Type>, sizes: Shape, options: AveragePoolOptions = {}): Value<Type> {
  checkAveragePoolOptions(options);
  const axes = resolvePool(checkFloat(x, 'averagePool'), sizes, options, 'averagePool');
  return widened([x], (x) => {
    const sums = pool('sum', x, axes);
    const divisors = axes.map((axis, i) => {
      const all = counts(axis, options);
      const distinct = all.every((count) => count === all[0]) ? all.slice(0, 1) : all;
      const shape = [distinct.length, ...range(axes.length - i).map(() => 1)];
      return literal(toTensorData(distinct, shape, x.dtype, 'averagePool'));
    });
    return div(
      sums,
      divisors.reduce((a, b) => mul(a, b)),
    );
  });
}
