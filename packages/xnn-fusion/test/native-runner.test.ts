// The native runner takes a run that is neither traced nor abortable. A signal sends the same run through JavaScript.
import { availableTargets, constant, fuse } from '@heddle/xnn-fusion';
import { describe, expect, test } from 'vitest';
import { runToArrays } from './support/reference.js';
import { coded } from './support/thunks.js';

// More threads than most machines have CPUs, so that helpers are late, preempted and missing.
process.env.HEDDLE_THREAD_POOL_SIZE = '5';

const ramp = (...shape) => ({
  shape,
  data: Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(i * i) / 8),
});

/** Short and long steps, attention with its workspace for each thread, and a loop, for several time slices in all. */
const build = (g, x, w, rows) =>
  g.loop(12, [g.gather(x, rows)], (_, [y]) => {
    const mixed = g.attention(y, y, g.tanh(g.dot(y, w)));
    return { states: [g.layerNorm(g.add(g.add(y, mixed), g.reduceMax(y)))] };
  }).states[0];

const indices = (length, last = 0) => ({
  shape: [length],
  data: Int32Array.from({ length }, (_, i) => (i ? i : last)),
});

describe.each(availableTargets().filter((name) => name !== 'wasm'))('on %s', (target) => {
  test('overlapping runs on any number of threads give the bits that JavaScript gives on one', async () => {
    using w = constant(ramp(128, 128).data, [128, 128]);
    const inputs = [2, 33, 97, 300].map((length) => [ramp(300, 128), w, indices(length)]);
    const read = (y) => Buffer.from(y.read().buffer);
    using alone = fuse(build, { target, threads: 1 });
    const { signal } = new AbortController();
    const expected = await Promise.all(inputs.map((each) => alone.run(each, { signal }).then(read)));
    for (const threads of [1, 2, 3, 5]) {
      using fused = fuse(build, { target, threads });
      for (let round = 0; round < 10; round++) {
        const running = inputs.map((each) => fused.run(each).then(read));
        expect(read(fused.runSync(inputs[3])).equals(expected[3])).toBe(true);
        expect((await Promise.all(running)).map((bits, i) => bits.equals(expected[i]))).not.toContain(false);
      }
    }
  });

  test('an index out of range stops the run, and the next run is right', () => {
    using fused = fuse(build, { target });
    const inputs = (last) => [ramp(300, 128), ramp(128, 128), indices(300, last)];
    const before = runToArrays(fused, inputs(0));
    expect(() => fused.runSync(inputs(300))).toThrow(coded('OUT_OF_RANGE'));
    expect(runToArrays(fused, inputs(0))).toEqual(before);
  });
});
