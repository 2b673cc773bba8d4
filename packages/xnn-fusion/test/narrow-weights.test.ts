import { spawnSync } from 'node:child_process';
import { availableTargets } from '@heddle/xnn-fusion';
import { afterEach, expect, test, vi } from 'vitest';
import { fuse } from '../dist/fuse/fuse.js';
import { runGuarded } from './support/guarded.js';
import { narrowGraph } from './support/narrow-graph.js';
import { seeded } from './support/random.js';
import { firstMismatch, g, interpret, runToArrays } from './support/reference.js';

const firstSeed = Number(process.env.HEDDLE_SEED ?? 0);
const GRAPHS = Number(process.env.HEDDLE_GRAPHS ?? 200);
const settings = availableTargets().flatMap((target) =>
  (target === 'wasm' ? ['0'] : ['0', '1']).map((vnni) => [target, vnni]),
);

afterEach(() => vi.unstubAllEnvs());

test.for(settings)(
  'on %s with HEDDLE_VNNI=%s, every format agrees with the interpreter',
  { timeout: 240_000 },
  async ([target, vnni]) => {
    vi.stubEnv('HEDDLE_VNNI', vnni);
    for (let seed = firstSeed; seed < firstSeed + GRAPHS; seed++) {
      const graph = narrowGraph(seed);
      const context = `HEDDLE_SEED=${seed}, ${graph.story}`;
      const run = (options) => {
        try {
          return runGuarded(graph, { target, ...options });
        } catch (cause) {
          throw new Error(context, { cause });
        }
      };
      const [{ outputs, explanation, isIntact }, threaded] = [
        run({ threads: 1 }),
        run({ threads: 3, useSlinky: seed % 2 === 0 }),
      ];
      expect
        .soft(firstMismatch(outputs[0], graph.expected[0].data, graph.tolerance), `${context}\n${explanation}`)
        .toBeUndefined();
      expect(isIntact && threaded.isIntact, `a write outside the results: ${context}`).toBe(true);
      expect(firstMismatch(threaded.outputs[0], outputs[0]), `on three threads: ${context}`).toBeUndefined();
      if (seed % 50 === 0) await new Promise(setImmediate);
    }
  },
);

const SIDE = 256;
const r = seeded(1);
const square = (Kind) =>
  g.constant(
    Kind.from({ length: SIDE * SIDE }, () => r.int(0, 100)),
    [SIDE, SIDE],
  );
const scales = (...shape) => g.constant(r.floats(shape.reduce((a, b) => a * b)), shape);
const narrow = {
  f16: [2, () => g.convert(g.constant(new Uint16Array(SIDE * SIDE).fill(0x3c00), [SIDE, SIDE], 'f16'), 'f32')],
  bf16: [2, () => g.convert(g.constant(new Uint16Array(SIDE * SIDE).fill(0x3f80), [SIDE, SIDE], 'bf16'), 'f32')],
  int8: [1, () => g.mul(g.convert(square(Int8Array), 'f32'), scales(SIDE, 1))],
  '8-bit blocks': [1.125, () => g.dequantize(square(Uint8Array), scales(SIDE, 8), { block: 32 })],
  '4-bit blocks': [
    0.625,
    () =>
      g.dequantize(
        g.unpack(g.constant(new Uint8Array((SIDE * SIDE) / 2).fill(0x5a), [SIDE, SIDE / 2]), 4),
        scales(SIDE, 8),
        { block: 32, bits: 4 },
      ),
  ],
};

test.for(Object.keys(narrow))('%s weights and tables stay that narrow', (format) => {
  const [bytesEach, make] = narrow[format];
  const uses = [
    [(x) => g.dot(x, make(), { transposeB: true }), { data: r.floats(3 * SIDE), shape: [3, SIDE] }],
    [(x) => g.gather(make(), x), { data: Int32Array.of(7, 200), shape: [2] }],
  ];
  for (const target of availableTargets()) {
    for (const [build, x] of uses) {
      using fused = fuse((_, x) => build(x), { target });
      expect(fused.explain([x]).weightBytes).toBeLessThan((bytesEach + 0.04) * SIDE * SIDE);
    }
  }
});

test('one program serves any number of rows, whose rounding to 8 bits costs about a hundredth', () => {
  const weights = g.evaluate(g.slice(square(Uint8Array), [0, 0], [40, 96]));
  const sizes = g.evaluate(scales(40, 3));
  const build = (g, x) => {
    const matrix = g.dequantize(g.constant(weights.data, weights.shape), g.constant(sizes.data, sizes.shape), {
      bits: 4,
      block: 32,
      zeros: 8,
    });
    return g.dot(x, matrix, { transposeB: true, quantizeA: true });
  };
  for (const target of availableTargets()) {
    using fused = fuse(build, { target });
    for (const rows of [5, 9, 1, 2, 33, 70, 17]) {
      const x = { data: r.floats(rows * 96).fill(0, 0, 32), shape: [rows, 96] };
      expect(firstMismatch(runToArrays(fused, [x])[0], interpret(build, [x]).data, 0.01)).toBeUndefined();
    }
  }
});

test.for([
  [() => g.quantize(g.scalar(1), 1, g.scalar(0, 'i32')), /must be i8, u8, i16 or u16/],
  [() => g.unpack(square(Int8Array), 4), /takes u8/],
  [() => g.unpack(square(Uint8Array), 3), /1, 2 or 4 bits, not 3/],
  [() => g.dequantize(square(Uint8Array), scales(SIDE, 7), { block: 32 }), /must be \[256, 8\], not \[256, 7\]/],
  [() => g.dequantize(square(Uint8Array), scales(SIDE, 1), { bits: 4, levels: [1, 2] }), /levels must be 16 numbers/],
])('a wrong format is refused (%#)', ([build, message]) => {
  expect(build).toThrow(message);
});

test.runIf(availableTargets().length > 1)('packed weights that would fill the heap lie outside it', () => {
  const script = `
    import { fuse } from '@heddle/xnn-fusion';
    const [side, layers] = [1024, 12];
    const swap = (layer) => (bytes) => {
      const matrix = new Float32Array(bytes.buffer, bytes.byteOffset, side * side).fill(0);
      for (let row = 0; row < side; row++) matrix[row * side + ((row + layer) % side)] = 2;
    };
    const fused = fuse((g, x) => {
      for (let layer = 1; layer <= layers; layer++) x = g.dot(x, g.deferred({ dtype: 'f32', shape: [side, side] }, swap(layer)));
      return x;
    }, { threads: 2 });
    const y = (await fused.run([{ data: Float32Array.from({ length: side }, (_, i) => i), shape: [1, side] }])).read();
    console.log(y[78], y[79], y[77]);`;
  const run = (target) =>
    spawnSync(process.execPath, ['--input-type=module', '-e', script], {
      encoding: 'utf8',
      cwd: import.meta.dirname,
      env: { ...process.env, HEDDLE_HEAP_BYTES: String(32 * 2 ** 20), HEDDLE_TARGET: target },
    });
  expect(run('')).toMatchObject({ stdout: `0 4096 ${1023 * 4096}\n`, stderr: '' });
  expect(run('wasm').stderr).toContain('The tensor heap is full');
});
