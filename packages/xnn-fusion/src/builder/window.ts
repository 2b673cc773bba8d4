import { HeddleError, type Shape } from '@heddle/types';
import { ceilDiv, type Dim, type Dims, floorDiv, minus, plus, times } from '../graph/dim.js';
import type { Value } from '../graph/node.js';
import type { WindowAxis } from '../graph/ops.js';
import { decide, isAtLeast, pin } from '../graph/scope.js';
import { invalid, showShape, showType } from '../graph/shape.js';
import { checkList, checkValue } from './operands.js';

/** How a window moves over the spatial axes. Each list has one entry for each of them. */
export interface WindowOptions {
  strides?: readonly number[];
  dilations?: readonly number[];
  /** `[before, after]` for each spatial axis. `same` pads so that the output is the input over the stride, rounded up. */
  padding?: 'valid' | 'same' | readonly (readonly [number, number])[];
}

export const WINDOW_OPTIONS = { strides: true, dilations: true, padding: true } as const;

export interface SpatialAxis<D extends Dim = Dim> extends WindowAxis {
  readonly after: number;
  readonly input: D;
  readonly output: D;
}

export const pinAxis = (axis: SpatialAxis): SpatialAxis<number> => ({
  ...axis,
  input: pin(axis.input),
  output: pin(axis.output),
});

/** Along one axis. Padding takes no memory, so nothing else would bound the time spent walking over it. */
const MOST_PADDING = 2 ** 16;

/** The axis that turns a 1-D window into a 2-D one. */
export const unitAxis: SpatialAxis = { size: 1, stride: 1, dilation: 1, before: 0, after: 0, input: 1, output: 1 };

export const spanOf = ({ size, dilation }: Pick<WindowAxis, 'size' | 'dilation'>): number => (size - 1) * dilation + 1;
export const windowAxis = ({ size, stride, dilation, before }: WindowAxis): WindowAxis => ({
  size,
  stride,
  dilation,
  before,
});

export function spatialShape(x: Value, what: string): Dims {
  const { dims } = checkValue(x, what);
  if (dims.length >= 3 && dims.length <= 5) return dims.slice(1, -1);
  return invalid(`${what}: takes [batch, 1 to 3 spatial axes, channels], not ${showType(x)}.`);
}

/** Checks the options and fills in their defaults. An output size may come out negative. */
export function resolveWindow(input: Dims, sizes: Shape, options: WindowOptions, what: string): SpatialAxis[] {
  const ones = input.map(() => 1);
  const { strides = ones, dilations = ones, padding = 'valid' } = options;
  checkList(sizes, input.length, 1, `${what}: the window's sizes`);
  checkList(strides, input.length, 1, `${what}: strides`);
  checkList(dilations, input.length, 1, `${what}: dilations`);
  if (padding !== 'valid' && padding !== 'same' && !(Array.isArray(padding) && padding.length === input.length)) {
    invalid(`${what}: padding must be 'valid', 'same' or [before, after] for each of ${input.length} spatial axes.`);
  }
  return input.map((length, i) => {
    const [size, stride, dilation] = [sizes[i], strides[i], dilations[i]];
    const span = spanOf({ size, dilation });
    const shortfall = (): number => decide(minus(times(ceilDiv(length, stride), stride), length));
    const total = padding === 'same' ? Math.max(shortfall() - stride + span, 0) : 0;
    const [before, after] =
      typeof padding === 'string'
        ? [total >> 1, total - (total >> 1)]
        : checkList(padding[i], 2, 0, `${what}: padding`);
    if (before + after > MOST_PADDING) {
      throw new HeddleError(
        'RESOURCE_EXHAUSTED',
        `${what}: ${before + after} positions of padding are past the limit of ${MOST_PADDING}.`,
      );
    }
    const output = plus(floorDiv(plus(length, before + after - span), stride), 1);
    return { size, stride, dilation, before, after, input: length, output };
  });
}

export function checkFits(axes: readonly SpatialAxis[], what: string): void {
  if (axes.every(({ input, output }) => isAtLeast(output, 1) || (input === 0 && output === 0))) return;
  const padded = axes.map(({ input, before, after }) => plus(input, before + after));
  invalid(`${what}: a window that spans ${showShape(axes.map(spanOf))} does not fit in ${showShape(padded)}.`);
}
