// Operators whose results have a size that depends on the data.
import { sizeOf, type TensorData } from '@heddle/types';
import { dim } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { flag, int, optional } from '../attributes.js';
import { hostForm } from '../operator.js';
import { around, elementsIn, given, int64s, take, widen } from '../support/host-tensors.js';
import { coordinatesOf, layoutOf } from '../support/positions.js';
import { axisOf, range } from '../support/shapes.js';
import { sizedForm } from '../support/sized-form.js';

/** Without an axis, an operator works on the flattened tensor. */
const alongAxis = (x: TensorData, axis: number | undefined): [TensorData, number] =>
  axis === undefined ? [{ ...x, shape: [sizeOf(x.shape)] }, 0] : [x, axisOf(axis, x.shape.length)];

export const NonZero = sizedForm({
  since: 9,
  inputs: 1,
  finds: 2,
  search(g, [x]) {
    const { count, positions } = g.nonZero(x);
    return [count, positions, layoutOf(g, x.dims)];
  },
  collect: (g, count, [positions, layout]) =>
    g.convert(coordinatesOf(g, g.slice(positions, [0], [count]), layout), 'i64'),
});

export const Compress = sizedForm({
  since: 9,
  inputs: 2,
  attributes: { axis: optional(int) },
  finds: 1,
  keepsInput: true,
  search(g, [, condition]) {
    if (condition.dtype !== 'bool' || condition.shape.length !== 1) {
      invalid(`the condition must be a list of bool, not ${condition.dtype} ${showList(condition.shape)}.`);
    }
    const { count, positions } = g.nonZero(condition);
    return [count, positions];
  },
  collect: (g, count, [positions, x], { axis }) =>
    g.gather(axis === undefined ? g.reshape(x, [dim.product(x.dims)]) : x, g.slice(positions, [0], [count]), axis),
});

export const Unique = hostForm({
  since: 11,
  inputs: 1,
  outputs: 4,
  attributes: { axis: optional(int), sorted: flag(true) },
  compute(inputs, attributes, outputs) {
    const [x, axis] = alongAxis(given(inputs)[0], attributes.axis);
    const [outer, length, inner] = around(x.shape, axis);
    const keys = elementsIn(widen(x));
    // Orders two slices by their first difference. NaNs are equal, and come last.
    const compare = (p: number, q: number): number => {
      for (let o = 0; o < outer; o++) {
        for (let i = 0; i < inner; i++) {
          const [a, b] = [keys[(o * length + p) * inner + i], keys[(o * length + q) * inner + i]];
          const order = a < b ? -1 : a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
          if (order !== 0) return order;
        }
      }
      return 0;
    };
    // The sort is stable, so each group starts with its first occurrence.
    const groups: number[][] = [];
    for (const at of range(length).sort(compare)) {
      const last = groups.at(-1);
      if (last && compare(last[0], at) === 0) last.push(at);
      else groups.push([at]);
    }
    if (!attributes.sorted) groups.sort((a, b) => a[0] - b[0]);
    const firsts = groups.map(([first]) => first);
    const inverse = new Array<number>(length);
    groups.forEach((group, n) => group.forEach((at) => (inverse[at] = n)));
    const counts = groups.map((group) => group.length);
    return [take(x, firsts, axis), int64s(firsts), int64s(inverse), int64s(counts)].slice(0, outputs);
  },
});
