// xnn-fusion's generated code is tested against its reference interpreter. This tests the interpreter against XNNPACK.
import { fuse } from '@heddle/xnn-fusion';
import { expect, test } from 'vitest';
import { sizeOf } from '../dist/harness/layout.js';
import { randomFloats, seeded } from '../dist/harness/random.js';
import { whyUnavailable } from '../dist/xnnpack/library.js';
import * as xnn from '../dist/xnnpack/operators.js';

const CASES = 200;
/** Of the largest magnitude: what rounding leaves between sums of a few hundred terms in different orders. */
const TOLERANCE = 1e-5;

function generator(seed) {
  const next = seeded(Math.imul(seed, 0x9e3779b1));
  const int = (low, high) => low + Math.floor(next() * (high - low + 1));
  return {
    int,
    pair: (make) => [make(0), make(1)],
    floats: (...shape) => ({ dtype: 'f32', shape, data: randomFloats(sizeOf(shape), int(1, 2 ** 30)) }),
  };
}

/** `g.evaluate` runs the interpreter on a graph of constants. A builder is only the way to get hold of `g`. */
function interpret(build, operands) {
  let result;
  using probe = fuse((g, x) => {
    result = g.evaluate(build(g, ...operands.map(({ data, shape }) => g.constant(data, shape))));
    return x;
  });
  probe.explain([{ shape: [1] }]);
  return result;
}

/** A window with uneven padding, which is always less than its span, and an image that it fits in. */
function randomWindow({ int, pair }, { least = 1, dilated = true } = {}) {
  const sizes = pair((i) => int(i === 0 ? least : 1, 5));
  if (int(0, 1)) sizes.reverse();
  const dilations = pair(() => (dilated && int(0, 1) ? int(2, 3) : 1));
  const spans = pair((i) => (sizes[i] - 1) * dilations[i] + 1);
  const padded = int(0, 3) > 0;
  const padding = pair((i) => pair(() => (padded ? int(0, spans[i] - 1) : 0)));
  const image = [int(1, 2), ...pair((i) => spans[i] + int(0, 6))];
  return { sizes, image, window: { strides: pair(() => int(1, 3)), dilations, padding } };
}

function filtering(name, random, { groups, depth, outputs }) {
  const { int, pair, floats } = random;
  const { sizes, image, window } = randomWindow(random);
  const options = { ...window, groups };
  if (name === 'transposedConvolution') options.outputPadding = pair((i) => int(0, window.strides[i] - 1));
  const operands = [
    floats(...image, groups * depth),
    floats(...sizes, depth, groups * outputs),
    floats(groups * outputs),
  ];
  return {
    operands,
    options,
    build: (g, x, filter, bias) => g.add(g[name](x, filter, options), bias),
    operator: xnn[name](operands[0], operands[1], { ...options, bias: operands[2] }),
  };
}

/** An image with its padding written out, as elements that no maximum takes. */
function withPadding({ shape: [batch, height, width, channels], data }, [[top, bottom], [left, right]]) {
  const shape = [batch, top + height + bottom, left + width + right, channels];
  const padded = new Float32Array(sizeOf(shape)).fill(-Infinity);
  for (let row = 0; row < batch * height; row++) {
    const to = Math.floor(row / height) * shape[1] + top + (row % height);
    padded.set(data.subarray(row * width * channels, (row + 1) * width * channels), (to * shape[2] + left) * channels);
  }
  return { dtype: 'f32', shape, data: padded };
}

function pooling(name, random) {
  // XNNPACK refuses a window of one element, and has no dilated average.
  const { sizes, image, window } = randomWindow(random, { least: 2, dilated: name === 'maxPool' });
  const x = random.floats(...image, random.int(1, 20));
  // With dilation, this XNNPACK puts a nearby pixel in the place of padding, and may take it from outside the window.
  const dilated = window.dilations.some((dilation) => dilation > 1);
  return {
    operands: [x],
    options: { sizes, ...window },
    build: (g, x) => g[name](x, sizes, window),
    operator: dilated
      ? xnn[name](withPadding(x, window.padding), sizes, { ...window, padding: undefined })
      : xnn[name](x, sizes, window),
  };
}

function fullyConnected({ int, floats }) {
  const [inputs, outputs] = [int(1, 70), int(1, 70)];
  const batch = Array.from({ length: int(0, 2) }, () => int(1, 9));
  const operands = [floats(...batch, inputs), floats(inputs, outputs), floats(outputs)];
  const min = int(0, 1) ? 0 : -Infinity;
  return {
    operands,
    options: { min },
    build: (g, x, weights, bias) => g.max(g.add(g.dot(x, weights), bias), min),
    operator: xnn.fullyConnected(operands[0], operands[1], { bias: operands[2], min }),
  };
}

const kinds = {
  convolution: (r) => filtering('convolution', r, { groups: 1, depth: r.int(1, 9), outputs: r.int(1, 18) }),
  'grouped convolution': (r) =>
    filtering('convolution', r, { groups: r.int(2, 4), depth: r.int(2, 4), outputs: r.int(1, 5) }),
  'depthwise convolution': (r) => filtering('convolution', r, { groups: r.int(2, 20), depth: 1, outputs: r.int(1, 2) }),
  'transposed convolution': (r) =>
    filtering('transposedConvolution', r, { groups: r.int(1, 3), depth: r.int(1, 3), outputs: r.int(1, 3) }),
  'max pooling': (r) => pooling('maxPool', r),
  'average pooling': (r) => pooling('averagePool', r),
  'fully connected layers': fullyConnected,
};

test.for(Object.keys(kinds))('the interpreter agrees with XNNPACK on %s', (kind, { skip }) => {
  const reason = whyUnavailable();
  if (reason && process.env.CI) throw new Error(reason);
  skip(reason !== undefined, reason);
  for (let seed = 1; seed <= CASES; seed++) {
    const { operands, options, build, operator } = kinds[kind](generator(seed));
    const what = `Seed ${seed}, ${JSON.stringify({ shapes: operands.map(({ shape }) => shape), ...options })}`;
    using instance = new xnn.Instance(operator);
    instance.run();
    const expected = instance.output;
    const actual = interpret(build, operands);
    expect(actual.shape, what).toEqual(expected.shape);
    const allowed = TOLERANCE * expected.data.reduce((largest, x) => Math.max(largest, Math.abs(x)), 1);
    const wrong = expected.data.findIndex((x, i) => !(Math.abs(actual.data[i] - x) <= allowed));
    expect(wrong, `${what}: ${actual.data[wrong]} where XNNPACK has ${expected.data[wrong]}`).toBe(-1);
  }
});
