// XNNPACK's operators, on the layouts and with the options that xnn-fusion's have. Result shapes are worked out here
// afresh, so that they check xnn-fusion's too.
import type { Shape } from '@heddle/types';
import { type Floats, sizeOf, transposed } from '../harness/layout.js';
import { addressOf, allocate, library, type OperatorName } from './library.js';

type Pair = readonly [number, number];

/** How a window moves over the height and the width. */
export interface Window {
  readonly strides?: Pair;
  readonly dilations?: Pair;
  readonly padding?: readonly [Pair, Pair];
}

export interface FilterOptions extends Window {
  readonly groups?: number;
  readonly outputPadding?: Pair;
  readonly bias?: Floats;
  /** Results below this are raised to it. */
  readonly min?: number;
}

/** The arguments of an operator's create and setup functions. */
export interface Operator {
  readonly name: OperatorName;
  readonly create: readonly (number | Floats)[];
  readonly setup: readonly number[];
  readonly input: Floats;
  readonly outputShape: Shape;
}

function resolve(sizes: Shape, window: Window) {
  const { strides = [1, 1], dilations = [1, 1] } = window;
  const [[top, bottom], [left, right]] = window.padding ?? [0, 1].map(() => [0, 0]);
  return {
    args: [top, right, bottom, left, ...sizes, ...strides],
    strides,
    dilations,
    /** How far the window's span exceeds the padding, on each axis. */
    reach: [top + bottom, left + right].map((padding, i) => (sizes[i] - 1) * dilations[i] + 1 - padding),
  };
}

function slidShape(x: Floats, sizes: Shape, window: Window, channels: number): Shape {
  const { strides, reach } = resolve(sizes, window);
  return [x.shape[0], ...[0, 1].map((i) => Math.floor((x.shape[i + 1] - reach[i]) / strides[i]) + 1), channels];
}

/** `filter` is [height, width, channels / groups, outputs]. */
export function convolution(x: Floats, filter: Floats, options: FilterOptions): Operator {
  const { groups = 1, bias = 0, min = -Infinity } = options;
  const [height, width, depth, outputs] = filter.shape;
  const { args, dilations } = resolve([height, width], options);
  const channels = [groups, depth, outputs / groups, depth * groups, outputs];
  return {
    name: 'convolution2d_nhwc',
    create: [...args, ...dilations, ...channels, transposed(filter, [3, 0, 1, 2]), bias, min, Infinity],
    setup: x.shape.slice(0, 3),
    input: x,
    outputShape: slidShape(x, [height, width], options, outputs),
  };
}

export function transposedConvolution(x: Floats, filter: Floats, options: FilterOptions): Operator {
  const { outputPadding = [0, 0] } = options;
  const { strides, reach } = resolve(filter.shape.slice(0, 2), options);
  const sizes = [0, 1].map((i) => (x.shape[i + 1] - 1) * strides[i] + reach[i] + outputPadding[i]);
  return {
    ...convolution(x, filter, options),
    name: 'deconvolution2d_nhwc',
    setup: [...x.shape.slice(0, 3), ...outputPadding],
    outputShape: [x.shape[0], ...sizes, filter.shape[3]],
  };
}

function pool(name: OperatorName, x: Floats, sizes: Pair, window: Window): Operator {
  const { args, dilations } = resolve(sizes, window);
  const channels = x.shape[3];
  const dilated = name === 'max_pooling2d_nhwc' ? dilations : [];
  return {
    name,
    create: [...args, ...dilated, channels, channels, channels, -Infinity, Infinity],
    setup: x.shape.slice(0, 3),
    input: x,
    outputShape: slidShape(x, sizes, window, channels),
  };
}

export const maxPool = (x: Floats, sizes: Pair, window: Window): Operator =>
  pool('max_pooling2d_nhwc', x, sizes, window);

/** Padding is not counted. */
export const averagePool = (x: Floats, sizes: Pair, window: Omit<Window, 'dilations'>): Operator =>
  pool('average_pooling2d_nhwc', x, sizes, window);

/** `weights` is [inputs, outputs]. */
export function fullyConnected(
  x: Floats,
  weights: Floats,
  options: Pick<FilterOptions, 'bias' | 'min'> = {},
): Operator {
  const { bias = 0, min = -Infinity } = options;
  const [inputs, outputs] = weights.shape;
  return {
    name: 'fully_connected_nc',
    create: [inputs, outputs, inputs, outputs, transposed(weights, [1, 0]), bias, min, Infinity],
    setup: [sizeOf(x.shape.slice(0, -1))],
    input: x,
    outputShape: x.shape.with(-1, outputs),
  };
}

export function softmax(x: Floats): Operator {
  const [rows, length] = x.shape;
  return { name: 'softmax_nc', create: [length, length, length], setup: [rows], input: x, outputShape: x.shape };
}

/** An operator with its weights packed and its memory in place. Each `run()` fills `output`. */
export class Instance implements Disposable {
  readonly output: Floats;
  readonly #library = library();
  /** XNNPACK has only their addresses, so they must not be collected. */
  readonly #held: Float32Array[] = [];
  readonly #operator: bigint;
  readonly #pool: number | bigint;

  constructor({ name, create, setup, input, outputShape }: Operator, threads = 1) {
    const functions = this.#library.operators[name];
    const created = new BigUint64Array(1);
    functions.create(...create.map((arg) => (typeof arg === 'number' ? arg : this.#hold(arg))), 0, created);
    this.#operator = created[0];
    this.#pool = threads > 1 ? this.#library.createPool(threads) : 0;
    this.output = { dtype: 'f32', shape: outputShape, data: allocate(sizeOf(outputShape)).fill(NaN) };
    functions.setup(this.#operator, ...setup, this.#hold(input), addressOf(this.output.data), this.#pool);
  }

  run(): void {
    this.#library.run(this.#operator, this.#pool);
  }

  [Symbol.dispose](): void {
    this.#library.delete(this.#operator);
    this.#library.destroyPool(this.#pool);
  }

  #hold({ data }: Floats): bigint {
    const copy = allocate(data.length);
    copy.set(data);
    this.#held.push(copy);
    return addressOf(copy);
  }
}
