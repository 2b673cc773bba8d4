// A graph of many like layers is compiled as one. Random stacks, with the irregularities that real models have, must give
// what the interpreter gives.
import { drain } from '@heddle/types';
import { expect, test } from 'vitest';
import { fuse } from '../dist/fuse/fuse.js';
import { parameter } from '../dist/graph/primitives.js';
import { fuseResident } from '../dist/resident/fuse-resident.js';
import { rollLayers } from '../dist/rewrite/roll-layers.js';
import { availableTargets } from '../dist/targets/targets.js';
import { seeded, sizeOf } from './support/random.js';
import { firstMismatch, g, interpret } from './support/reference.js';

const WIDTH = 16;
const STACKS = 24;

/** Each gives a layer's next value. `the` has the layer's own weights and past, and takes its results. */
// prettier-ignore
const parts = {
  dense: (x, the) => g.tanh(g.add(g.dot(x, the.weights(WIDTH, WIDTH)), the.weights(WIDTH))),
  norm: (x, the) => g.mul(g.layerNorm(x), the.weights(WIDTH)),
  ownScalar: (x, the) => g.div(g.mul(x, the.weights()), g.add(g.abs(the.weights()), 1)),
  sharedWeights: (x, the) => g.dot(x, the.shared.weights),
  sharedValue: (x, the) => g.mul(x, the.shared.value),
  sideBranch: (x, the) => g.add(x, the.give(g.dot(the.shared.value, the.weights(WIDTH, WIDTH)))),
  givesView: (x, the) => (the.give(g.transpose(x, [1, 0])), x),
  givesShared: (x, the) => (the.give(g.transpose(g.mul(the.shared.value, g.add(x, 0)), [1, 0])), g.add(x, the.give(g.neg(the.shared.value)))),
  positions: (x) => g.add(x, g.sin(g.convert(g.reshape(g.iota(x.dims[0]), [x.dims[0], 1]), 'f32'))),
  bytes: (x, the) => g.dot(x, g.mul(g.sub(g.convert(the.bytes(WIDTH, WIDTH), 'f32'), g.convert(the.bytes(), 'f32')), g.mul(the.weights(), 1 / 512))),
};

function attend(x, the) {
  const keys = the.give(g.concatenate([the.past, g.dot(x, the.weights(WIDTH, WIDTH))], 0));
  return g.attention(x, keys, keys);
}

function randomStack(seed) {
  const random = seeded(seed);
  const count = random.int(24, 30);
  const blocks = random.list(random.int(1, 3), () =>
    random.list(random.int(4, 6), () => random.pick(Object.keys(parts))),
  );
  const odd = random.chance(0.4) ? random.pick([0, 2, count - 1]) : -1;
  const [leak, hidden] = [random.chance(0.15) && random.int(1, count - 2), random.chance(0.1)];

  function build(_, x, ...pasts) {
    const next = seeded(seed + 1000);
    const weights = (...shape) => g.mul(g.constant(next.floats(sizeOf(shape)), shape), 0.3);
    const bytes = (...shape) =>
      g.constant(
        next.list(sizeOf(shape), () => next.int(126, 130)),
        shape,
        'u8',
      );
    const shared = { weights: weights(WIDTH, WIDTH), value: g.cos(x) };
    const results = [];
    const give = (value) => (results.push(value), value);
    let leaked;
    for (const [layer, past] of pasts.entries()) {
      const the = { weights, bytes, shared, past, give };
      blocks.forEach((names, block) => {
        let y = parts.norm(parts.dense(x, the), the);
        if (block === 0) y = g.name(attend(y, the), `attention ${layer}`);
        if (layer === leak) leaked = y;
        for (const name of names) y = parts[name](y, the);
        x = g.add(x, layer === odd ? g.sin(parts.dense(y, the)) : parts.dense(y, the));
      });
      if (hidden) give(x);
    }
    return [g.dot(leaked ? g.add(x, leaked) : x, weights(WIDTH, 5)), ...results];
  }
  const rows = (length) => ({ data: random.floats(length * WIDTH), shape: [length, WIDTH] });
  return { count, build, rows };
}

function layersIn({ count, build }) {
  const inputs = Array.from({ length: count + 1 }, (_, i) => parameter(i, { dtype: 'f32', dims: [3, WIDTH] }));
  return drain(rollLayers(build(g, ...inputs), { parameters: inputs.length }))?.layers.count ?? 0;
}

test(
  'random stacks of layers agree with the interpreter, also when their pasts are fed back',
  { timeout: 240_000 },
  () => {
    const targets = availableTargets();
    let rolled = 0;
    for (let seed = 0; seed < STACKS; seed++) {
      const stack = randomStack(seed);
      const { count, build, rows } = stack;
      rolled += Number(layersIn(stack) > 0);
      const varyingAxes = Array(count + 1).fill([0]);
      using fused = fuseResident(build, { target: targets[seed % targets.length], varyingAxes });
      let pasts = Array.from({ length: count }, () => rows(4));
      for (const length of [3, 2]) {
        const x = rows(length);
        const plain = pasts.map((past) => ({ data: past.data ?? past.read(), shape: past.shape }));
        const [results, expected] = [fused.runSync([x, ...pasts]), interpret(build, [x, ...plain])];
        results.forEach((y, i) =>
          expect(firstMismatch(y.read(), expected[i].data, 2e-3), `seed ${seed}, result ${i}`).toBeUndefined(),
        );
        const grown = plain[0].shape[0] + length;
        pasts = results.slice(1).filter(({ shape }) => shape[0] === grown);
      }
    }
    expect(rolled / STACKS).toBeGreaterThan(0.5);
  },
);

test('each layer keeps its own names, and fixed sizes give the bits that changing ones do', () => {
  const stack = Array.from({ length: STACKS }, (_, seed) => randomStack(seed)).find((each) => layersIn(each) > 20);
  const inputs = [stack.rows(3), ...Array.from({ length: stack.count }, () => stack.rows(4))];
  using fixed = fuse(stack.build);
  using changing = fuse(stack.build, { varyingAxes: inputs.map(() => [0]) });
  const attentions = fixed.explain(inputs).kernels.filter(({ name }) => name.startsWith('attention'));
  expect(attentions.map(({ origins }) => origins)).toEqual(inputs.slice(1).map((_, layer) => `attention ${layer}`));
  expect(fixed.runSync(inputs)[0].read()).toEqual(changing.runSync(inputs)[0].read());
});
