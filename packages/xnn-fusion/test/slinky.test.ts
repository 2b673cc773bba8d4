import { availableTargets, fuse, tensor } from '@heddle/xnn-fusion';
import { describe, expect, test } from 'vitest';
import { seeded, sizeOf } from './support/random.js';
import { firstMismatch, runToArrays } from './support/reference.js';

const random = (shape, seed = 1) => ({ data: seeded(seed).floats(sizeOf(shape)), shape });
const weights = (g, ...shape) =>
  g.constant(
    random(shape, 2).data.map((x) => x / 4),
    shape,
  );
const convolve = (g, x, options = {}, size = 3) =>
  g.convolution(x, weights(g, size, size, x.shape[3] / (options.groups ?? 1), x.shape[3]), {
    padding: 'same',
    ...options,
  });

const chains = {
  'convolutions with their halos': [
    [1, 200, 64, 16],
    (g, x) => convolve(g, g.relu(convolve(g, g.relu(convolve(g, x))))),
  ],
  'a convolution into a pooling': [
    [2, 150, 61, 8],
    (g, x) => g.maxPool(convolve(g, x, { dilations: [2, 1] }), [3, 3], { strides: [2, 2] }),
  ],
  'a block with a residual': [
    [1, 200, 50, 24],
    (g, x) => {
      const y = g.dot(x, weights(g, 24, 24));
      return g.add(y, g.dot(convolve(g, y, { groups: 24 }, 5), weights(g, 24, 24)));
    },
  ],
  'a dot into a dot, with weights larger than the cache': [
    [1000, 64],
    (g, x) => g.dot(g.gelu(g.dot(x, weights(g, 64, 2048))), weights(g, 2048, 64)),
  ],
  'a table of similarities': [[4, 256, 16], (g, x) => g.dot(g.logSoftmax(g.dot(x, x, { transposeB: true })), x)],
  'a layer norm between dots': [
    [3000, 32],
    (g, x) => g.dot(g.layerNorm(g.dot(x, weights(g, 32, 200))), weights(g, 200, 8)),
  ],
  'an elementwise chain too long for one kernel': [
    [300_000],
    (g, x) => Array.from({ length: 70 }).reduce((y) => g.sub(g.abs(y), x), x),
  ],
};

function run(build, input, options) {
  using fused = fuse(build, options);
  return { bytes: runToArrays(fused, [input]).map((data) => Buffer.from(data.buffer)), plan: fused.explain([input]) };
}
const isSame = (a, b) => a.bytes.every((bytes, i) => bytes.equals(b.bytes[i]));

describe.each(availableTargets())('on %s', (target) => {
  test.each(Object.keys(chains))('%s gives the same bits in under a quarter of the scratch', (name) => {
    const [shape, build] = chains[name];
    const whole = run(build, random(shape), { target, useSlinky: false, useWinograd: false });
    for (const threads of [1, 2]) {
      const tiled = run(build, random(shape), { target, threads, useSlinky: true });
      expect(isSame(tiled, whole)).toBe(true);
      expect(tiled.plan.scratchBytes, String(tiled.plan)).toBeLessThan((threads * whole.plan.scratchBytes) / 4);
    }
  });
});

// Two threads compute a halo, and each would keep its raw sums in the result while the other reads or finishes them.
test('a convolution that keeps unfinished sums in a result is not chained', () => {
  const build = (isResult) => (g, x) => {
    const gate = g.sigmoid(convolve(g, x));
    const y = convolve(g, g.mul(gate, gate));
    return isResult ? [gate, y] : [y];
  };
  const planOf = (isResult) =>
    String(run(build(isResult), random([1, 64, 64, 16]), { useSlinky: true, threads: 2 }).plan);
  expect(planOf(false)).toContain('bands of');
  expect(planOf(true)).not.toContain('bands of');
});

/** Each gives the next values of two images, and reads places that a copy back to them would overwrite. */
const updates = {
  "each other's states": (g, a, b) => [g.add(a, b), g.mul(a, 2)],
  'their neighbours': (g, a, b) => [g.averagePool(a, [3, 3], { padding: 'same' }), convolve(g, convolve(g, b))],
  'the far end': (g, a, b) => [g.neg(g.slice(a, [0, a.shape[1] - 1, 0, 0], a.shape, [1, -1, 1, 1])), g.abs(b)],
};

describe.each(Object.keys(updates))('updates from %s', (name) => {
  const update = updates[name];
  const options = { useSlinky: true, useWinograd: false, threads: 1 };
  const images = [1, 2].map((seed) => random([1, 200, 50, 4], seed));
  function after(trips) {
    using once = fuse(update, { ...options, useSlinky: false });
    let values = images;
    for (let i = 0; i < trips; i++) values = runToArrays(once, values).map((data) => ({ ...images[0], data }));
    return values.map(({ data }) => data);
  }
  const expectSame = (actual, expected) =>
    expect(actual.map((data, i) => firstMismatch(data, expected[i]))).toEqual([undefined, undefined]);

  test("are right as a loop's states", () => {
    const build = (g, a, b) => g.loop(3, [a, b], (_, states) => ({ states: update(g, ...states) })).states;
    using fused = fuse(build, options);
    expectSame(runToArrays(fused, images), after(3));
  });

  test('are right when they are written over their inputs', () => {
    using fused = fuse(update, options);
    using a = tensor(images[0].data, images[0].shape);
    using b = tensor(images[1].data, images[1].shape);
    fused.runSync([a, b], { out: [a, b] });
    expectSame([a.read(), b.read()], after(1));
  });
});

test('random chains of stencils, with skips and extra results, give the same bits', () => {
  const first = Number(process.env.HEDDLE_SEED ?? 0);
  let chained = 0;
  for (let seed = first; seed < first + 120; seed++) {
    const build = (g, x) => {
      const r = seeded(seed);
      const values = [x];
      for (let links = r.int(2, 5); links > 0; links--) {
        const y = values.at(-1);
        const window = {
          strides: [r.pick([1, 1, 1, 2]), r.pick([1, 1, 1, 2])],
          padding: r.pick([
            'same',
            [
              [0, 3],
              [2, 0],
            ],
            [
              [3, 0],
              [1, 3],
            ],
          ]),
        };
        const alike = r.pick(values.filter(({ shape }) => String(shape) === String(y.shape)));
        const next = r.pick([
          () => convolve(g, y, window, r.int(1, 3)),
          () => convolve(g, y, { ...window, groups: y.shape[3] }),
          () => g.averagePool(y, [r.int(1, 3), 2], { ...window, countPadding: true }),
          () => g.softmax(y),
          () => g.add(convolve(g, y), alike),
          () => g.concatenate([convolve(g, y, {}, 1), g.tanh(alike)], 3),
          () => g.slice(y, [0, 1, 0, 0], y.shape.with(1, y.shape[1] - 2)),
        ]);
        values.push(next());
      }
      return [values.at(-1), ...values.filter(() => r.chance(0.15))];
    };
    const r = seeded(~seed);
    const input = random([r.int(1, 2), r.int(90, 160), r.pick([9, 30, 100]), r.pick([3, 16, 20])]);
    const options = { target: r.pick(availableTargets()), useWinograd: seed % 2 === 0 };
    const tiled = run(build, input, { ...options, threads: r.int(1, 3), useSlinky: true });
    expect(
      isSame(tiled, run(build, input, { ...options, useSlinky: false })),
      `HEDDLE_SEED=${seed}\n${tiled.plan}`,
    ).toBe(true);
    chained += tiled.plan.kernels.some(({ name }) => name.includes(' bands of '));
  }
  expect(chained).toBeGreaterThan(60);
});

test('by default only intermediates that outgrow the cache are tiled', () => {
  const kernelsFor = (rows) => {
    using fused = fuse((g, x) => g.dot(g.relu(g.dot(x, weights(g, 16, 96))), weights(g, 96, 16)), { threads: 2 });
    return fused.explain([{ shape: [rows, 16] }]).kernels.length;
  };
  expect([kernelsFor(100), kernelsFor(100_000)]).toEqual([2, 1]);
});
