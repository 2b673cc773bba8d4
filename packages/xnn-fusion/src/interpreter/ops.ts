// The reference meaning of each op that computes. It is written to be plainly right, and sums in double precision.
import { arrayOf, type DataArray, HeddleError, sizeOf, type TensorData, type TensorType } from '@heddle/types';
import { broadcastStrides, denseStrides, type Layout } from '../graph/layout.js';
import type { Op, OpOf, ReduceFn, Window } from '../graph/ops.js';
import { attend } from './attention.js';
import { identityOf, reducers } from './reductions.js';
import { type Scalar, scalarFn } from './scalar-fns.js';
import { alignRegions, findNonZero, suppress, walkTrees } from './searches.js';
import { asStrided, copyStrided, densify, forEachRun, type Strided } from './strided.js';
import { transformWinograd } from './winograd.js';

type ViewOp = OpOf<'reshape' | 'broadcast' | 'transpose' | 'slice'>;
export type ComputeOp = Exclude<
  Op,
  ViewOp | OpOf<'parameter' | 'constant' | 'trip' | 'state' | 'loop' | 'outcome' | 'pack'>
>;

export function indexOutOfRange(what: string, index: Scalar, size: number, origins = ''): HeddleError {
  const place = origins && `, in ${origins}`;
  return new HeddleError('OUT_OF_RANGE', `${what}: the index ${index} is outside an axis of size ${size}${place}.`);
}

const resolveIndices = (what: string, indices: Strided, size: number): number[] =>
  Array.from<Scalar, number>(densify(indices), (index) => {
    if (index < -size || index >= size) throw indexOutOfRange(what, index, size);
    return Number(index) + (index < 0 ? size : 0);
  });

/** Runs `fill` on totals that start at the identity and, for floats, keep double precision; then stores them. */
function accumulate(out: TensorData, fn: ReduceFn, fill: (totals: DataArray) => void): void {
  const totals = out.dtype === 'f32' ? new Float64Array(out.data.length) : out.data;
  (totals as Float64Array).fill(identityOf(fn, out.dtype) as number);
  fill(totals);
  if (totals !== out.data) (out.data as Float32Array).set(totals as Float64Array);
}

const spread = (x: Strided, rank: number): Layout<number> => ({
  offset: x.offset,
  strides: broadcastStrides(x.shape, x.strides, rank),
});

/** Calls `visit` with the pixel numbers of each output and of each input under its window, and the tap's number. */
function forEachTap(
  [down, across]: Window,
  input: TensorType,
  out: TensorType,
  visit: (to: number, from: number, tap: number) => void,
): void {
  const [batch, height, width] = input.shape;
  for (let n = 0, to = 0; n < batch; n++) {
    for (let y = 0; y < out.shape[1]; y++) {
      for (let x = 0; x < out.shape[2]; x++, to++) {
        for (let tap = 0; tap < down.size * across.size; tap++) {
          const row = y * down.stride - down.before + Math.floor(tap / across.size) * down.dilation;
          const column = x * across.stride - across.before + (tap % across.size) * across.dilation;
          if (row < 0 || row >= height || column < 0 || column >= width) continue;
          visit(to, (n * height + row) * width + column, tap);
        }
      }
    }
  }
}

const isAbove = (a: Scalar, b: Scalar): boolean => a > b || (a !== a && b === b);

/**
 * The positions of the `count` largest elements. Candidates are sorted only now and then, to raise the threshold for
 * the rest.
 */
function largest(x: DataArray, count: number): number[] {
  const best: number[] = [];
  const cut = (): Scalar => {
    best.sort((i, j) => +isAbove(x[j], x[i]) - +isAbove(x[i], x[j])).length = count;
    return x[best[count - 1]];
  };
  for (let i = 0; i < count; i++) best.push(i);
  for (let i = count, threshold = cut(); i < x.length; i++) {
    if (!(x[i] <= threshold) && threshold === threshold && best.push(i) === 2 * count) threshold = cut();
  }
  cut();
  return best;
}

type Evaluator<O> = (op: O, inputs: readonly Strided[], out: TensorData) => void;

const evaluators: { [Kind in ComputeOp['kind']]: Evaluator<OpOf<Kind>> } = {
  sizes({ values }, _, { dtype, data }) {
    const convert = scalarFn('convert', 'f64', dtype);
    for (let i = 0; i < data.length; i++) data[i] = convert(values[i] as number, 0, 0);
  },

  iota(_op, _inputs, { data }) {
    for (let i = 0; i < data.length; i++) data[i] = i;
  },

  attention: attend,

  map({ fn }, inputs, { dtype, shape, data }) {
    const [a, b = a, c = b] = inputs;
    const layouts = [a, b, c].map((x) => spread(x, shape.length));
    let next = 0;
    const apply = scalarFn(fn, c.dtype, dtype);
    forEachRun(shape, layouts, ([i, j, k], [aStep, bStep, cStep], length) => {
      for (; length > 0; length--, i += aStep, j += bStep, k += cStep)
        data[next++] = apply(a.data[i], b.data[j], c.data[k]);
    });
  },

  reduce({ fn }, [x], out) {
    const combine = scalarFn(reducers[fn], x.dtype, x.dtype);
    accumulate(out, fn, (totals) => {
      forEachRun(x.shape, [spread(asStrided(out), x.shape.length), x], ([to, from], [toStep, fromStep], length) => {
        for (; length > 0; length--, to += toStep, from += fromStep) totals[to] = combine(totals[to], x.data[from], 0);
      });
    });
  },

  dot(_, [a, b], out) {
    const [add, mul] = [scalarFn('add', a.dtype, a.dtype), scalarFn('mul', a.dtype, a.dtype)];
    // One loop nest over [...batch, m, n, k], in which each operand stands still along the axis that it lacks.
    const rank = out.shape.length;
    const [left, right] = [spread(a, rank).strides, spread(b, rank).strides];
    const layouts = [
      { offset: 0, strides: [...denseStrides(out.shape), 0] },
      { offset: a.offset, strides: left.toSpliced(-1, 0, 0) },
      { offset: b.offset, strides: [...right.slice(0, -2), 0, right[rank - 1], right[rank - 2]] },
    ];
    accumulate(out, 'sum', (totals) => {
      forEachRun([...out.shape, a.shape[a.shape.length - 1]], layouts, ([to, i, j], [toStep, aStep, bStep], length) => {
        for (; length > 0; length--, to += toStep, i += aStep, j += bStep) {
          totals[to] = add(totals[to], mul(a.data[i], b.data[j], 0), 0);
        }
      });
    });
  },

  convolution({ window, groups }, [input, filter], out) {
    const [add, mul] = [scalarFn('add', out.dtype, out.dtype), scalarFn('mul', out.dtype, out.dtype)];
    const [x, w] = [densify(input), densify(filter)];
    const [, , depth, outputs] = filter.shape;
    accumulate(out, 'sum', (totals) => {
      forEachTap(window, input, out, (to, from, tap) => {
        for (let o = 0; o < outputs; o++) {
          const first = (from * groups + Math.floor(o / (outputs / groups))) * depth;
          const at = to * outputs + o;
          for (let c = 0; c < depth; c++) {
            totals[at] = add(totals[at], mul(x[first + c], w[(tap * depth + c) * outputs + o], 0), 0);
          }
        }
      });
    });
  },

  pool({ fn, window }, [input], out) {
    const combine = scalarFn(reducers[fn], out.dtype, out.dtype);
    const x = densify(input);
    const channels = input.shape[3];
    accumulate(out, fn, (totals) => {
      forEachTap(window, input, out, (to, from) => {
        for (let c = 0; c < channels; c++) {
          totals[to * channels + c] = combine(totals[to * channels + c], x[from * channels + c], 0);
        }
      });
    });
  },

  concatenate({ axis }, parts, out) {
    const whole = asStrided(out);
    let start = 0;
    for (const part of parts) {
      copyStrided({ ...whole, shape: part.shape, offset: start * whole.strides[axis] }, part);
      start += part.shape[axis];
    }
  },

  gather({ axis }, [table, indices], { data }) {
    const x = densify(table);
    const size = table.shape[axis];
    const inner = sizeOf(table.shape.slice(axis + 1));
    const positions = resolveIndices('gather', indices, size);
    for (let outer = 0, next = 0; next < data.length; outer++) {
      for (const row of positions) for (let i = 0; i < inner; i++) data[next++] = x[(outer * size + row) * inner + i];
    }
  },

  scatter({ fn }, [x, indices, given], out) {
    const { data, dtype, shape } = out;
    const [updates, inner] = [densify(given), sizeOf(shape.slice(1))];
    const combine = scalarFn(fn, dtype, dtype);
    copyStrided(asStrided(out), x);
    resolveIndices('scatter', indices, shape[0]).forEach((row, n) => {
      for (let i = 0; i < inner; i++) data[row * inner + i] = combine(updates[n * inner + i], data[row * inner + i], 0);
    });
  },

  unpack({ bits, highFirst }, [bytes], { data }) {
    const [from, fields] = [densify(bytes) as Uint8Array, 8 / bits];
    for (let i = 0; i < data.length; i++) {
      const field = highFirst ? fields - 1 - (i % fields) : i % fields;
      data[i] = (from[Math.floor(i / fields)] >> (bits * field)) % 2 ** bits;
    }
  },

  dequantize({ bits, block, zero, levels }, inputs, { shape, data }) {
    const [codes, scales, zeros] = inputs.map(densify) as Float32Array[];
    const [length, blocks] = [shape, inputs[1].shape].map((sizes) => sizes[sizes.length - 1]);
    for (let i = 0; i < data.length; i++) {
      const [code, at] = [codes[i] % 2 ** bits, Math.floor(i / length) * blocks + Math.floor((i % length) / block)];
      data[i] = Math.fround((levels ? levels[code] : code) - (zeros ? zeros[at] : zero)) * scales[at];
    }
  },

  winograd: transformWinograd,
  trees: walkTrees,
  nonZero: findNonZero,
  suppress,
  alignRegions,

  topIndices(_, [input], { shape, data }) {
    const x = densify(input);
    const length = input.shape[shape.length - 1];
    const count = shape[shape.length - 1];
    for (let first = 0, next = 0; next < data.length; first += length, next += count) {
      (data as Int32Array).set(largest(x.subarray(first, first + length), count), next);
    }
  },
};

/** Computes one op, into a new array. */
export function computeOp(op: ComputeOp, inputs: readonly Strided[], { dtype, shape }: TensorType): TensorData {
  const out = { dtype, shape, data: new (arrayOf(dtype))(sizeOf(shape)) };
  if (out.data.length > 0) (evaluators[op.kind] as Evaluator<ComputeOp>)(op, inputs, out);
  return out;
}
