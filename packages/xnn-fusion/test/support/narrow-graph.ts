// Seeded graphs on narrow weights, in every format: ragged sizes and blocks, zero points, and the ends of each range.
import { arrayOf } from '@heddle/types';
import { seeded, sizeOf } from './random.js';
import { g as reference, interpret } from './reference.js';

const RANGES = { u8: [0, 255], i8: [-128, 127] };
const HALF_RANGES = { u8: [0, 128], i8: [-64, 64] };
const PAST_HALF = [
  { u8: [0, 129], i8: [-64, 65] },
  { u8: [129, 129], i8: [-65, 64] },
];

function makers(g, r) {
  const inputs = [];
  const integers = (dtype, shape) => {
    // Weights of half the range take other instructions, and those one past it must not.
    const [low, high] = r.pick([RANGES, RANGES, HALF_RANGES, HALF_RANGES, r.pick(PAST_HALF)])[dtype];
    const next = r.pick([
      () => r.int(low, high),
      () => r.int(low, high),
      () => r.pick([low, high]),
      () => high,
      () => low,
    ]);
    return { dtype, shape, data: arrayOf(dtype).from({ length: sizeOf(shape) }, next) };
  };
  const floats = (shape, map = (x) => x) => ({ dtype: 'f32', shape, data: r.floats(sizeOf(shape)).map(map) });
  const stored =
    ({ data, shape, dtype }) =>
    () =>
      g.constant(data, shape, dtype);
  const fed = (tensor) =>
    (
      (index) => (given) =>
        given[index]
    )(inputs.push(tensor) - 1);
  const either = (tensor) => (r.chance(0.7) ? stored : fed)(tensor);
  // Powers of two keep a float product of bytes exact, so that a requantised result has one right value.
  const scales = (shape) => floats(shape, (x) => 2 ** Math.round(2 * x - 5));
  const size = () => r.pick([r.int(1, 9), r.int(1, 70), 16 * r.int(1, 5)]);
  const rows = () => r.pick([[], [1], [r.int(2, 20)], [2, r.int(1, 5)], [r.int(40, 70)]]);
  const byte = () => r.pick(['u8', 'i8']);

  /** A product: the shapes of its sides, and what makes it. */
  function contraction() {
    if (r.chance(0.5)) {
      const [depth, columns] = [size(), size()];
      return { left: [...rows(), depth], right: [depth, columns], apply: (a, b) => g.dot(a, b) };
    }
    const [groups, depth, columns] = r.pick([
      [1, size(), size()],
      [size(), 1, 1],
      [r.int(2, 3), r.int(1, 9), r.int(1, 20)],
    ]);
    const pair = (low, high) => r.list(2, () => r.int(low, high));
    const options = { groups, strides: pair(1, 2), dilations: pair(1, 2), padding: r.list(2, () => pair(0, 2)) };
    const left = [r.int(1, 2), ...pair(5, 9), groups * depth];
    return { left, right: [...pair(1, 3), depth, groups * columns], apply: (a, b) => g.convolution(a, b, options) };
  }

  /** Bytes less their zero points, which may be one for each column. */
  function centred(source, shape, to, mayVary) {
    const dtype = byte();
    const x = source(integers(dtype, shape));
    const zero = r.chance(0.75) && either(integers(dtype, mayVary && r.chance(0.5) ? shape.slice(-1) : []));
    return (given) => (zero ? g.sub(g.convert(x(given), to), g.convert(zero(given), to)) : g.convert(x(given), to));
  }

  function scaled(source, shape, mayVary) {
    const [x, scale] = [
      centred(source, shape, 'f32', mayVary),
      stored(scales(mayVary && r.chance(0.5) ? shape.slice(-1) : [])),
    ];
    return (given) => g.mul(x(given), scale());
  }

  function blocks(count, depth) {
    const [bits, block] = [r.pick([2, 4, 4, 4, 8]), r.pick([8, 16, 32, 32, 64, 128, 5])];
    const shape = [count, Math.ceil(depth / block)];
    const isPacked = bits < 8 && r.chance(0.7);
    const source = r.chance(0.9) ? stored : fed;
    const codes = source(integers('u8', [count, isPacked ? Math.ceil((depth * bits) / 8) : depth]));
    const [scale, highFirst] = [stored(floats(shape, (x) => x / 2 ** bits)), r.chance(0.3)];
    const zeros = r.pick([() => 0, () => 2 ** (bits - 1), stored(floats(shape, (x) => Math.abs(x) * 2 ** bits))]);
    const levels = bits <= 4 && r.chance(0.25) ? [...r.floats(2 ** bits)] : undefined;
    return (given) => {
      const fields = isPacked
        ? g.slice(g.unpack(codes(given), bits, { highFirst }), [0, 0], [count, depth])
        : codes(given);
      return g.dequantize(fields, scale(), { bits, block, zeros: zeros(), levels });
    };
  }

  function halves(shape) {
    const dtype = r.pick(['f16', 'bf16']);
    const extreme = r.pick([1, 1, 65504, 2 ** -20]);
    const { data } = floats(shape, (x) => x * extreme);
    const weights = stored(g.evaluate(g.convert(g.constant(data, shape), dtype)));
    return () => g.convert(weights(), 'f32');
  }

  const kinds = {
    'integer product'() {
      const { left, right, apply } = contraction();
      const [a, b] = [centred(fed, left, 'i32'), centred(r.chance(0.85) ? stored : fed, right, 'i32', true)];
      return (given) => apply(a(given), b(given));
    },
    'quantised layer'() {
      const { left, right, apply } = contraction();
      const [a, b] = [scaled(fed, left), scaled(stored, right, true)];
      const bias = r.chance(0.6) && stored(floats(right.slice(-1), (x) => Math.round(x * 500) / 64));
      const [isRectified, zero] = [r.chance(0.5), r.chance(0.7) && stored(integers(byte(), []))];
      return (given) => {
        const product = apply(a(given), b(given));
        const y = bias ? g.add(product, bias()) : product;
        return zero ? g.quantize(isRectified ? g.relu(y) : y, 2, zero()) : y;
      };
    },
    'narrow weights'() {
      const { left, right, apply } = contraction();
      const [a, b] = [fed(floats(left)), r.chance(0.5) ? halves(right) : scaled(stored, right, true)];
      return (given) => apply(a(given), b(given));
    },
    blocks() {
      const [depth, quantizeA] = [r.pick([size(), r.int(100, 300)]), r.chance(0.5)];
      // With every block's largest magnitude its only one, 8 bits lose nothing.
      const a = fed(floats([...rows(), depth], quantizeA ? (x) => Math.round(1.4 * x) / 2 : undefined));
      const b = blocks(size(), depth);
      return (given) => g.dot(a(given), b(given), { transposeB: true, quantizeA });
    },
    table() {
      const shape = [r.int(60, 90), r.int(70, 100)];
      const table = r.pick([() => blocks(...shape), () => halves(shape), () => scaled(stored, shape, true)])();
      const indices = fed({ dtype: 'i32', shape: [2, 3], data: Int32Array.from(r.list(6, () => r.int(-60, 59))) });
      return (given) => g.gather(table(given), indices(given), 0);
    },
    pooling() {
      const x = scaled(fed, [1, r.int(4, 9), r.int(4, 9), size()]);
      const [window, padding] = [r.list(2, () => r.int(1, 3)), r.pick(['same', 'valid'])];
      return (given) => g.maxPool(x(given), window, { padding, strides: [2, 1] });
    },
    rounding() {
      const special = [NaN, Infinity, -Infinity, 1e30, -0, 0.5, 1.5, -2.5, 127.5, 254.5, -128.5];
      const x = fed(floats([r.int(1, 5), size()], (x) => (r.chance(0.3) ? r.pick(special) : 400 * x)));
      const zero = either(integers(byte(), []));
      return (given) => g.quantize(x(given), 1, zero(given));
    },
  };
  return { kinds, inputs };
}

export function narrowGraph(seed) {
  const draw = (g) => {
    const { kinds, inputs } = makers(g, seeded(seed));
    const story = Object.keys(kinds)[seed % 9 < 7 ? seed % 9 : 3 * (seed % 2)];
    return { story, inputs, make: kinds[story]() };
  };
  const { story, inputs } = draw(reference);
  const build = (g, ...given) => [draw(g).make(given)];
  const expected = interpret(build, inputs);
  return { inputs, build, expected, story, tolerance: expected[0].dtype === 'f32' ? 2e-5 : 0 };
}
