// Tiles and prefetches depend on the CPU's maker. Both choices are run here, whichever CPU this is.
import { afterEach, describe, expect, test, vi } from 'vitest';
import { availableTargets, targets } from '../dist/targets/targets.js';
import { compileGuarded } from './support/guarded-program.js';
import { seeded } from './support/random.js';
import { g } from './support/reference.js';

// The columns make many strips of the widest tile, and the last one is not whole.
const [DEPTH, COLUMNS] = [96, 21 * 128 + 5];
const r = seeded(1);
const codes = (Kind, ...shape) =>
  g.constant(
    Kind.from({ length: shape[0] * shape[1] }, () => r.int(0, 100)),
    shape,
  );
const floats = (...shape) => g.constant(r.floats(shape[0] * shape[1]), shape);
const weights = {
  f32: () => floats(DEPTH, COLUMNS),
  int8: () => g.mul(g.convert(codes(Int8Array, DEPTH, COLUMNS), 'f32'), floats(1, COLUMNS)),
  '4-bit blocks': () => {
    const unpacked = g.unpack(codes(Uint8Array, COLUMNS, DEPTH / 2), 4);
    return g.transpose(g.dequantize(unpacked, floats(COLUMNS, DEPTH / 32), { block: 32, bits: 4 }), [1, 0]);
  },
};

afterEach(() => vi.restoreAllMocks());

describe.for(['avx512', 'avx2'])('on %s', (target) => {
  test.for(Object.keys(weights))('%s weights give the same bits for either kind of CPU', (format, { skip }) => {
    skip(!availableTargets().includes(target), `This CPU has no ${target}.`);
    const w = weights[format]();
    for (const rows of [1, 3, 17]) {
      const x = { data: r.floats(rows * DEPTH) };
      const [few, many] = [false, true].map((likes) => {
        vi.spyOn(targets[target], 'likesManyStreams').mockReturnValue(likes);
        const types = [{ dtype: 'f32', dims: [rows, DEPTH] }];
        using program = compileGuarded((g, x) => [g.dot(x, w)], types, [], { target, threads: 2 });
        return { ...program.run([], [x]), kernels: program.kernels };
      });
      expect([few.isIntact, many.isIntact]).toEqual([true, true]);
      expect(many.outputs).toEqual(few.outputs);
      if (rows === 1 && format === 'f32') expect(many.kernels).not.toEqual(few.kernels);
    }
  });
});
