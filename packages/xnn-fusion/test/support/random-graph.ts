// Seeded random graphs. An `exact` graph holds small multiples of 1/16, which no order of summing rounds, so it may
// compare and round and must match bit for bit. A `smooth` one has transcendentals but no jumps. A `rounded`
// one divides whole numbers by constants whose reciprocals are inexact, moves the quotients about, and ends in a jump.
// It takes no long sums, so it too must match bit for bit.
import { seeded, sizeOf } from './random.js';
import { g, numbersOf } from './reference.js';

const SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 64, 70, 130];
const TYPES = ['f32', 'f32', 'f32', 'i32', 'i32', 'u8', 'i8', 'i16', 'u16', 'bool', 'f16', 'bf16', 'i64', 'f64', 'u32'];
const isFloat = (x) => /^b?f/.test(x.dtype);

function randomShape(r, rank, budget) {
  const shape = [];
  while (shape.length < rank)
    shape.push(r.chance(0.01) ? 0 : r.pick(SIZES.filter((size) => size * sizeOf(shape) <= budget)));
  return r.shuffle(shape);
}

const axisOf = (r, x) => r.int(0, x.shape.length - 1);
const someAxes = (r, x) => x.shape.map((_, axis) => axis).filter(() => r.chance(0.45));
const thinned = (r, shape) =>
  shape.map((size) => (r.chance(0.4) ? 1 : size)).slice(r.chance(0.5) ? r.int(0, shape.length) : 0);
const channelsOf = (x) => x.shape.slice(-1);

function windowOptions(r, axes) {
  const amount = () => (r.chance(0.03) ? 14 : r.int(0, 2));
  return {
    strides: r.list(axes, () => r.pick([1, 1, 2, 3])),
    dilations: r.list(axes, () => r.pick([1, 1, 1, 2])),
    padding: r.list(axes, () => (r.chance(0.3) ? [0, 0] : [amount(), amount()])),
  };
}

function convolve(name) {
  return ({ r, fresh }, x) => {
    const axes = x.shape.length - 2;
    const channels = x.shape.at(-1);
    const groups = r.pick([1, 1, channels, ...[2, 3, 4].filter((n) => channels % n === 0)]);
    const outputs = groups * (groups === channels ? r.pick([1, 1, 1, 2]) : r.pick(SIZES.slice(0, -1)));
    const window = r.chance(0.2) ? r.list(axes, () => 1) : r.list(axes, () => r.pick([1, 2, 3, 3, 3, 5]));
    const options = {
      ...(r.chance(0.3) ? { padding: name === 'convolution' ? 'same' : undefined } : windowOptions(r, axes)),
      groups,
    };
    return [
      (g, x, w) => g[name](x, w, options),
      x,
      fresh([...window, channels / groups, outputs], x.dtype, { finite: true }),
    ];
  };
}

/** A maker returns a function of the builder and its operands. It may throw, for operands that do not suit. */
const unary =
  (...names) =>
  ({ r }, x) => {
    const name = r.pick(names);
    return [(g, x) => g[name](x), x];
  };
const binary =
  (...names) =>
  ({ r, like }, x) => {
    const name = r.pick(names);
    return [(g, a, b) => g[name](a, b), ...r.shuffle([x, like(x)])];
  };
const reduction =
  (...names) =>
  ({ r }, x) => {
    const [name, axes, keepDims] = [r.pick(names), someAxes(r, x), r.chance(0.7)];
    return [(g, x) => g[name](x, axes, { keepDims }), x];
  };
const pooling =
  (name) =>
  ({ r }, x) => {
    const axes = x.shape.length - 2;
    const sizes = r.list(axes, () => r.int(1, 3));
    const options = {
      ...windowOptions(r, axes),
      ceil: r.chance(0.3),
      countPadding: (r.chance(0.5) && name === 'averagePool') || undefined,
    };
    return [(g, x) => g[name](x, sizes, options), x];
  };

const shared = {
  unary: unary('neg', 'abs', 'relu', 'square'),
  arithmetic: binary('add', 'add', 'sub', 'mul', 'min', 'max'),
  moreArithmetic: binary('add', 'mul'),
  affine: ({ fresh }, x) => [
    (g, x, a, b) => g.add(g.mul(x, a), b),
    x,
    ...[0, 1].map(() => fresh(channelsOf(x), x.dtype, { constant: true })),
  ],
  reduce: reduction('reduceSum', 'reduceMax', 'reduceMin'),
  centre: ({ r }, x) => {
    const axes = someAxes(r, x);
    return [(g, x) => g.sub(x, g.reduceMax(x, axes, { keepDims: true })), x];
  },
  dot: ({ r, fresh }, x) => {
    const batch = r.chance(0.5) ? [] : thinned(r, x.shape.slice(0, -2));
    const [other, flip] = [r.pick(SIZES), r.chance(0.3)];
    if (r.chance(0.3))
      return [
        (g, a, b) => g.dot(a, b, { transposeA: flip }),
        fresh([...batch, ...(flip ? [x.shape.at(-2), other] : [other, x.shape.at(-2)])], x.dtype),
        x,
      ];
    return [
      (g, a, b) => g.dot(a, b, { transposeB: flip }),
      x,
      fresh([...batch, ...(flip ? [other, x.shape.at(-1)] : [x.shape.at(-1), other])], x.dtype),
    ];
  },
  convolution: convolve('convolution'),
  moreConvolution: convolve('convolution'),
  transposedConvolution: convolve('transposedConvolution'),
  maxPool: pooling('maxPool'),
  transpose: ({ r }, x) => {
    const order = r.shuffle(x.shape.map((_, axis) => axis));
    return [(g, x) => g.transpose(x, order), x];
  },
  reshape: ({ r }, x) => {
    const axis = axisOf(r, x);
    const factor = r.pick([1, 2, 3, 4]);
    const shape = r.chance(0.5)
      ? x.shape.toSpliced(axis, 2, sizeOf(x.shape.slice(axis, axis + 2)))
      : x.shape.toSpliced(axis, 1, ...r.shuffle([factor, x.shape[axis] / factor]));
    return [(g, x) => g.reshape(x, shape), x];
  },
  slice: ({ r }, x) => {
    const steps = x.shape.map(() => r.pick([1, 1, 1, 2, -1]));
    const starts = x.shape.map((size, axis) => (steps[axis] < 0 ? size - 1 : r.chance(0.5) ? 0 : r.int(0, size >> 1)));
    const sizes = x.shape.map((size, axis) =>
      steps[axis] < 0 ? size : Math.ceil((size - starts[axis]) / steps[axis]),
    );
    return [(g, x) => g.slice(x, starts, sizes, steps), x];
  },
  broadcast: ({ r }, x) => {
    const shape = [...(r.chance(0.3) ? [2] : []), ...x.shape.map((size) => (size === 1 ? r.int(1, 5) : size))];
    return [(g, x) => g.broadcast(x, shape), x];
  },
  concatenate: ({ r, like, fresh }, x) => {
    const axis = axisOf(r, x);
    const parts = r.shuffle([x, like(x), fresh(x.shape.with(axis, r.int(0, 5)), x.dtype)]).slice(r.int(0, 1));
    return [(g, ...parts) => g.concatenate(parts, axis), ...parts];
  },
  pad: ({ r }, x) => {
    const padding = x.shape.map(() => (r.chance(0.5) ? [0, 0] : [r.int(0, 2), r.int(0, 2)]));
    const mode = r.pick(['constant', 'constant', 'edge', 'reflect', 'wrap']);
    return [(g, x) => g.pad(x, padding, { mode, value: 1 }), x];
  },
  gather: ({ r, fresh }, x) => {
    const axis = axisOf(r, x);
    const values = () => r.int(-x.shape[axis], x.shape[axis] - 1);
    return [
      (g, x, indices) => g.gather(x, indices, axis),
      x,
      fresh(randomShape(r, r.int(0, 2), 20), r.pick(['i32', 'i64']), { values }),
    ];
  },
};

/** For each but 3, some small multiple times the reciprocal is not the whole quotient. */
const DIVISORS = [3, 7, 41, 47, 55, 61, 82, 97];

/** The makers of a `rounded` graph's first node, and of its last. */
const quotients = {
  quotient: ({ r, fresh, divisor }, x) => [
    (g, x, c) => g.div(x, c),
    x,
    fresh(r.pick([[], channelsOf(x)]), 'f32', { constant: true, values: () => divisor }),
  ],
};
const jumps = {
  rounding: unary('floor', 'ceil', 'trunc'),
  convert: ({ r }, x) => {
    const dtype = r.pick(['i32', 'i64', 'u8']);
    return [(g, x) => g.convert(x, dtype), x];
  },
  compare: ({ r, fresh }, x) => {
    const name = r.pick(['equal', 'less', 'lessEqual']);
    return [(g, a, b) => g[name](a, b), x, fresh(thinned(r, x.shape), 'f32', { values: () => r.int(-8, 8) })];
  },
  // The quotients tie with whole numbers, so the last bit decides which comes first.
  position: ({ r, fresh }, x) => {
    const [axis, k, largest] = [axisOf(r, x), r.pick([1, 1, 2]), r.chance(0.5)];
    const rivals = fresh(x.shape, 'f32', { values: () => r.int(-8, 8) });
    return [
      (g, ...parts) => g.topK(g.concatenate(parts, axis), k, { axis, largest }).indices,
      ...r.shuffle([x, rivals]),
    ];
  },
};

const makers = {
  rounded: {
    ...Object.fromEntries(
      ['affine', 'centre', 'maxPool', 'transpose', 'reshape', 'slice', 'broadcast', 'concatenate', 'pad', 'gather'].map(
        (name) => [name, shared[name]],
      ),
    ),
    unary: unary('neg', 'abs', 'relu', 'leakyRelu'),
    arithmetic: binary('add', 'sub', 'min', 'max'),
    reduce: reduction('reduceMax', 'reduceMin'),
    top: ({ r }, x) => {
      const [k, axis] = [r.pick([1, 2]), axisOf(r, x)];
      return [(g, x) => g.topK(x, k, { axis }).values, x];
    },
  },
  exact: {
    ...shared,
    rounding: unary('floor', 'ceil', 'round', 'trunc', 'not'),
    logic: binary('equal', 'less', 'lessEqual', 'greater', 'notEqual', 'and', 'or', 'xor'),
    division: ({ r, fresh }, x) => {
      const name = r.pick(['div', 'rem', 'shiftLeft', 'shiftRight']);
      return [
        (g, a, b) => g[name](a, b),
        x,
        fresh(thinned(r, x.shape), x.dtype, { values: () => r.pick(isFloat(x) ? [1, 2, 4] : [0, 1, 2, 3, 7]) }),
      ];
    },
    // The interpreter runs the same composition, so the expected mean is worked out here.
    integerMean: ({ r }, x) => {
      if (isFloat(x) || x.data.length === 0) throw new RangeError('not integers');
      const apply = (g, x) => g.reduceMean(g.mul(x, factor));
      const factor = r.pick([1, 37, x.dtype.endsWith('32') ? 2 ** 29 - 1 : 61]);
      const { data } = g.evaluate(g.mul(g.constant(x.data, x.shape, x.dtype), factor));
      const mean = Array.from(data, BigInt).reduce((a, b) => a + b) / BigInt(data.length);
      return [Object.assign(apply, { known: data.constructor.of(x.dtype === 'i64' ? mean : Number(mean)) }), x];
    },
    select: ({ like }, x) => [(g, a, b, c) => g.select(g.less(a, b), c, a), x, like(x), like(x)],
    convert: ({ r }, x) => {
      const dtype = r.pick(TYPES);
      return [(g, x) => g.convert(x, dtype), x];
    },
    top: ({ r }, x) => {
      const options = { axis: axisOf(r, x), largest: r.chance(0.5) };
      const [k, part] = [r.pick([1, 1, 2, 5]), r.pick(['values', 'indices'])];
      return [(g, x) => g.topK(x, k, options)[part], x];
    },
  },
  smooth: {
    ...shared,
    curve: unary('exp', 'tanh', 'sigmoid', 'erf', 'gelu', 'silu', 'hardSwish', 'softplus', 'elu', 'sin', 'cos'),
    positive: ({ r, like }, x) => {
      const name = r.pick(['log', 'sqrt', 'rsqrt']);
      return [(g, x, y) => g.div(y, g.add(g.abs(g[name](g.add(g.abs(x), 0.5))), 1)), x, like(x)];
    },
    power: ({ like }, x) => [(g, x, y) => g.pow(g.add(g.abs(x), 0.5), g.tanh(y)), x, like(x)],
    mean: reduction('reduceMean'),
    normalise: ({ r }, x) => {
      const [axis, kind] = [axisOf(r, x), r.int(0, 2)];
      return [
        (g, x) => [g.softmax, g.logSoftmax, (x, axes) => g.layerNorm(x, { axes, epsilon: 0.1 })][kind](x, axis),
        x,
      ];
    },
    averagePool: pooling('averagePool'),
    resize: ({ r }, x) => {
      const shape = x.shape.map((size) => (r.chance(0.4) ? r.pick([2 * size, r.int(1, 9)]) : size));
      const options = { mode: r.pick(['linear', 'nearest']), alignCorners: r.chance(0.3) };
      return [(g, x) => g.resize(x, shape, options), x];
    },
  },
};

/** `{ inputs, build, expected, tolerance, options, story }`, where `expected` is what the interpreter gave, op by op. */
export function randomGraph(seed) {
  const r = seeded(seed);
  const mode = r.pick(['exact', 'exact', 'smooth', 'smooth', 'rounded']);
  const divisor = r.pick(DIVISORS);
  const hasSpecials = r.chance(0.2);
  const budget = r.pick([60, 600, 600, 6000, 20000]);
  const nodes = [];

  const add = (node, value) => nodes[nodes.push({ ...g.evaluate(value), ...node, index: nodes.length }) - 1];
  const fresh = (shape, dtype, { constant = r.chance(0.4), finite = false, values } = {}) => {
    if (sizeOf(shape) > 4 * budget + 20000) throw new RangeError('too large');
    const ordinary = () =>
      mode === 'smooth'
        ? r.next() * 2 - 1
        : dtype.startsWith('u') || dtype === 'bool'
          ? r.int(0, 3)
          : r.int(-4, 4) / (isFloat({ dtype }) ? 2 : 1);
    const special = () => hasSpecials && !finite && !constant && isFloat({ dtype }) && r.chance(0.02);
    const data = r.list(
      sizeOf(shape),
      values ?? (() => (special() ? r.pick([NaN, Infinity, -Infinity, -0]) : ordinary())),
    );
    return add({ isInput: !constant, name: constant ? 'constant' : 'input' }, g.constant(data, shape, dtype));
  };
  const like = (x) => {
    const fitting = nodes.filter(
      (y) =>
        y.dtype === x.dtype &&
        y.shape.length <= x.shape.length &&
        y.shape.every((size, i) => size === 1 || size === x.shape.at(i - y.shape.length)),
    );
    return r.chance(0.5) ? r.pick(fitting) : fresh(r.chance(0.5) ? x.shape : thinned(r, x.shape), x.dtype);
  };
  const isTame = ({ data, dtype, shape }) =>
    sizeOf(shape) <= 4 * budget &&
    (!isFloat({ dtype }) ||
      mode === 'rounded' ||
      numbersOf(data, dtype).every(
        (x) =>
          !Number.isFinite(x) ||
          (mode === 'smooth' ? Math.abs(x) < 30 : Math.abs(x) <= 256 && Number.isInteger(x * 16)),
      ));

  const trail = [
    fresh(
      randomShape(r, r.pick([0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5]), budget),
      mode !== 'exact' || r.chance(0.5) ? 'f32' : r.pick(TYPES),
      { constant: false, values: mode === 'rounded' ? () => r.int(-8, 8) * divisor + r.pick([0, 0, 1]) : undefined },
    ),
  ];
  const wanted = mode === 'rounded' ? r.int(3, 6) : r.int(2, 10);
  const nextMakers = () => (mode === 'rounded' && { 1: quotients, [wanted - 1]: jumps }[trail.length]) || makers[mode];
  for (let tries = 0; trail.length < wanted && tries < 60; tries++) {
    const [name, make] = r.pick(Object.entries(nextMakers()));
    const from = mode === 'rounded' || r.chance(0.8) ? trail.at(-1) : r.pick(trail);
    const before = nodes.length;
    try {
      const [apply, ...operands] = make({ r, fresh, like, divisor }, from);
      const value = apply(g, ...operands.map(({ data, shape, dtype }) => g.constant(data, shape, dtype)));
      if (sizeOf(value.shape) > 4 * budget) throw new RangeError('too large');
      const node = add({ name, apply, operands, ...(apply.known && { data: apply.known }) }, value);
      if (!isTame(node)) throw new RangeError('not tame');
      trail.push(node);
    } catch (error) {
      if (!(error instanceof RangeError) && error.code !== 'INVALID_ARGUMENT' && error.code !== 'OUT_OF_RANGE')
        throw error;
      nodes.length = before;
    }
  }

  const expected = [trail.at(-1), ...trail.filter(() => r.chance(0.15))];
  const inputs = nodes.filter((node) => node.isInput);
  const build = (g, ...parameters) => {
    const values = [];
    for (const node of nodes) {
      if (node.apply) values.push(node.apply(g, ...node.operands.map(({ index }) => values[index])));
      else values.push(node.isInput ? parameters[inputs.indexOf(node)] : g.constant(node.data, node.shape, node.dtype));
    }
    return expected.map(({ index }) => values[index]);
  };
  const story = nodes
    .map((n) => `%${n.index} = ${n.name}(${n.operands?.map((x) => `%${x.index}`) ?? ''}) ${n.dtype}[${n.shape}]`)
    .join('\n');
  // Blocks promise neither exact sums nor that a NaN stays in its window.
  const options = { useWinograd: mode === 'smooth' && !hasSpecials };
  return { inputs, build, expected, tolerance: mode === 'smooth' ? 2e-4 : 0, options, story };
}
