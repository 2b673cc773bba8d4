// Seeded random graphs whose inputs have sizes that change. Every step is written with `dims`, so the same builder serves
// symbols and numbers.
import { dim } from '../../dist/builder/dim.js';
import { isSize, symbol, valueOf } from '../../dist/graph/dim.js';
import { parameter } from '../../dist/graph/primitives.js';
import { Scope, withScope } from '../../dist/graph/scope.js';
import { seeded, sizeOf } from './random.js';
import { g } from './reference.js';

/** Around the lengths of vectors, tiles and blocks. */
const EDGES = [2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 23, 31, 32, 33, 47, 63, 64, 65, 70];
const FIXED = [1, 2, 3, 8, 16, 20, 33];
const SYMBOLS = [symbol(0), symbol(1)];
const MOST_ELEMENTS = 30_000;

function axisOf(r, x) {
  if (x.dims.length === 0) throw new RangeError('no axis');
  return r.int(0, x.dims.length - 1);
}

const thinned = (r, dims) => dims.map((size) => (r.chance(0.4) ? 1 : size));
const anySize = (r) => (r.chance(0.4) ? r.pick(SYMBOLS) : r.pick(FIXED));
const named = (names, make) => (context, x) => make(context.r.pick(names), context, x);

function windowOf(r, x) {
  const axes = x.dims.length - 2;
  const padding = r.chance(0.2) ? 'same' : r.list(axes, () => [r.int(0, 2), r.int(0, 2)]);
  const [strides, dilations] = [0.3, 0.2].map((p) => r.list(axes, () => (r.chance(p) ? 2 : 1)));
  return [r.list(axes, () => r.pick([1, 2, 3, 3, 5])), { padding, strides, dilations }];
}

function convolve({ r, fresh }, x) {
  const [[sizes, options], channels] = [windowOf(r, x), x.dims.at(-1)];
  if (isSize(channels)) throw new RangeError('the channels change');
  const groups = r.pick([1, channels]);
  const filter = fresh([...sizes, channels / groups, groups > 1 ? groups : r.pick(FIXED)]);
  return [(x, w) => g.convolution(x, w, { ...options, groups }), x, filter];
}

/** A maker returns a function and its operands. It may throw, for operands that do not suit. */
const makers = {
  unary: named(['tanh', 'relu', 'neg', 'gelu'], (name, _, x) => [(x) => g[name](x), x]),
  binary: named(['add', 'mul', 'max'], (name, { r, fresh }, x) => [
    (a, b) => g[name](a, b),
    x,
    fresh(thinned(r, x.dims)),
  ]),
  narrow: named(['f16', 'i8', 'bool', 'i64'], (dtype, { r, fresh }, x) => {
    const [other, order] = [fresh(x.dims, false), r.shuffle([...x.dims.keys()])];
    const stored = (y) =>
      g.concatenate([g.transpose(g.convert(g.mul(y, 2), dtype), order), g.transpose(g.convert(y, dtype), order)]);
    return [(x, y) => g.add(g.reduceMax(g.convert(stored(y), 'f32')), x), x, other];
  }),
  reduce: named(['reduceMean', 'reduceMean', 'reduceMax'], (name, { r }, x) => {
    const [axes, keepDims] = [[...x.dims.keys()].filter(() => r.chance(0.4)), r.chance(0.7)];
    return [(x) => g[name](x, axes, { keepDims }), x];
  }),
  normalise: ({ r }, x) => {
    const [axis, isSoftmax] = [axisOf(r, x), r.chance(0.5)];
    return [(x) => (isSoftmax ? g.softmax(x, axis) : g.layerNorm(x, { axes: axis, epsilon: 0.1 })), x];
  },
  dot: ({ r, fresh }, x) => {
    const [transposeB, sides] = [r.chance(0.3), [x.dims.at(-1) ?? 1, anySize(r)]];
    const batch = r.chance(0.6) ? [] : thinned(r, x.dims.slice(0, -2));
    return [
      (a, b) => g.tanh(g.dot(a, b, { transposeB })),
      x,
      fresh([...batch, ...(transposeB ? sides.reverse() : sides)]),
    ];
  },
  attention: ({ r, fresh }, x) => {
    if (x.dims.length < 2 || isSize(x.dims.at(-1))) throw new RangeError('no fixed depth');
    const [batch, keys, kind] = [thinned(r, x.dims.slice(0, -2)), anySize(r), r.int(0, 2)];
    const operands = [[keys, x.dims.at(-1)], [keys, r.pick(FIXED)], thinned(r, [x.dims.at(-2), keys])];
    const reach = r.int(1, 40);
    const apply = (q, k, v, bias) => {
      const ends = g.add(g.reshape(g.iota(q.dims.at(-2)), [-1, 1]), 1);
      if (kind === 0) return g.dot(g.softmax(g.add(g.dot(q, k, { transposeB: true }), bias)), v);
      const bounds = kind === 1 ? { to: ends, from: g.sub(ends, reach) } : { softCap: 2 };
      return g.attention(q, k, v, { ...bounds, masks: [bias], zeroMasked: true });
    };
    return [apply, x, ...operands.map((dims) => fresh([...batch, ...dims]))];
  },
  convolution: convolve,
  moreConvolution: convolve,
  pool: named(['maxPool', 'averagePool'], (name, { r }, x) => {
    const [sizes, options] = windowOf(r, x);
    return [(x) => g.max(g[name](x, sizes, { ...options, countPadding: name === 'averagePool' || undefined }), -9), x];
  }),
  transpose: ({ r }, x) => {
    const order = r.shuffle([...x.dims.keys()]);
    return [(x) => g.transpose(x, order), x];
  },
  reshape: ({ r }, x) => {
    const axis = axisOf(r, x);
    return [(x) => g.reshape(x, x.dims.toSpliced(axis, 2, dim.product(x.dims.slice(axis, axis + 2)))), x];
  },
  slice: ({ r }, x) => {
    const [axis, step] = [axisOf(r, x), r.pick([1, 2, -1])];
    const apply = (x) => {
      const rest = dim.sub(x.dims[axis], 1);
      const [start, count] = step < 0 ? [rest, x.dims[axis]] : [1, dim.ceilDiv(rest, step)];
      return g.slice(
        x,
        x.dims.map(() => 0).with(axis, start),
        x.dims.with(axis, count),
        x.dims.map(() => 1).with(axis, step),
      );
    };
    return [apply, x];
  },
  concatenate: ({ r, fresh }, x) => {
    const axis = axisOf(r, x);
    return [(...parts) => g.concatenate(parts, axis), ...r.shuffle([x, fresh(x.dims.with(axis, anySize(r)))])];
  },
  gather: ({ r }, x) => {
    const axis = axisOf(r, x);
    return [(x) => g.gather(x, g.not(g.iota(x.dims[axis])), axis), x];
  },
  scatter: named(['copy', 'add', 'max'], (combine, { fresh }, x) => [
    (x, updates) => g.scatter(x, g.min(g.iota(x.dims[0]), 2), updates, { combine }),
    x,
    fresh(x.dims),
  ]),
  positions: ({ r }, x) => {
    const axis = axisOf(r, x);
    const along = (x) =>
      g.reshape(
        g.iota(x.dims[axis]),
        x.dims.map((size, i) => (i === axis ? size : 1)),
      );
    return [(x) => g.select(g.less(g.mul(along(x), 2), g.sizes([x.dims[axis]], [])), x, 0.5), x];
  },
};

/** `{ types, build, story, sizes, inputsFor }`, where `sizes` lists values for the symbols, and the first is the example. */
export function symbolicGraph(seed) {
  const r = seeded(seed);
  const sizes = r.list(5, () => SYMBOLS.map(() => r.pick(EDGES)));
  const largest = SYMBOLS.map((_, i) => Math.max(...sizes.map((symbols) => symbols[i])));
  const checkSize = (dims) => {
    if (sizeOf(dims.map((size) => valueOf(size, largest))) > MOST_ELEMENTS) throw new RangeError('too large');
  };
  const nodes = [];
  const add = (node) => nodes[nodes.push({ ...node, dims: node.value.dims, index: nodes.length }) - 1];
  const fresh = (dims, mayBeConstant = true) => {
    checkSize(dims);
    if (!mayBeConstant || dims.some(isSize) || r.chance(0.4))
      return add({ name: 'input', value: parameter(0, { dtype: 'f32', dims }) });
    const data = r.floats(sizeOf(dims));
    return add({ name: 'constant', value: g.constant(data, dims), apply: () => g.constant(data, dims), operands: [] });
  };

  const trail = withScope(new Scope(sizes[0]), () => {
    const shapes = r.list(30, () => [
      ...r.shuffle([SYMBOLS[0], ...r.list(r.int(0, 2), () => anySize(r))]),
      ...(r.chance(0.7) ? [r.pick(FIXED)] : []),
    ]);
    const made = [
      fresh(shapes.find((dims) => sizeOf(dims.map((size) => valueOf(size, largest))) <= MOST_ELEMENTS / 3)),
    ];
    for (let tries = 0, wanted = r.int(2, 6); made.length < wanted && tries < 40; tries++) {
      const [[name, make], before] = [r.pick(Object.entries(makers)), nodes.length];
      try {
        const [apply, ...operands] = make({ r, fresh }, made.at(-1));
        const value = apply(...operands.map(({ value }) => value));
        checkSize(value.dims);
        made.push(add({ name, apply, operands, value }));
      } catch (error) {
        if (!(error instanceof RangeError) && error.code !== 'INVALID_ARGUMENT') throw error;
        nodes.length = before;
      }
    }
    return made;
  });

  const inputs = nodes.filter(({ name }) => name === 'input');
  const build = (_, ...parameters) => {
    const values = [];
    for (const node of nodes) {
      values.push(node.apply?.(...node.operands.map(({ index }) => values[index])) ?? parameters[inputs.indexOf(node)]);
    }
    return [values[trail.at(-1).index]];
  };
  const inputsFor = (symbols) =>
    inputs.map(({ dims }) => {
      const shape = dims.map((size) => valueOf(size, symbols));
      return { dtype: 'f32', shape, data: seeded(seed + shape.length).floats(sizeOf(shape)) };
    });
  const story = nodes
    .map((n) => `%${n.index} = ${n.name}(${n.operands?.map((x) => `%${x.index}`) ?? ''}) [${n.dims}]`)
    .join('\n');
  return { types: inputs.map(({ dims }) => ({ dtype: 'f32', dims })), build, story, sizes, inputsFor };
}
