// Sums a run of 32-bit words into a digest, about as fast as memory gives them. Each lane mixes its words in by steps
// that can be undone, so a change in one word always shows, and any other change all but certainly does.
import { range } from '../graph/shape.js';
import { at, bits, KernelBuilder } from '../ir/kernel-builder.js';
import { sweep } from '../ir/loops.js';
import { lanesFrom, store, vectorsAcross } from './lanes.js';
import type { ChecksumPlan } from './plans.js';

export const DIGEST_BYTES = 256;

/** Any odd number would do. This one spreads its bits well. */
const MULTIPLIER = 0x9e3779b1;

/** The operands are the words, and the digest so far, which it updates. The kernel has one item. */
export function emitChecksumKernel(k: KernelBuilder, { words }: ChecksumPlan): void {
  const { lanes } = k.machine;
  const [from, digest] = [k.argument(0), k.argument(1)];
  const totals = range(4).map((v) => k.move(at(digest, 4 * lanes * v)));
  sweep(k, { total: words, width: 4 * lanes, unit: lanes }, [from], [4], (width) =>
    vectorsAcross(width, lanes).forEach((count, v) => {
      const loaded = at(from, 4 * lanes * v);
      const x = count === lanes ? loaded : k.select(lanesFrom(k, count), 0, loaded);
      const mixed = k.binary('imul', k.binary('xor', totals[v], x), bits(MULTIPLIER));
      k.binary('xor', mixed, k.shift('shr', mixed, 15), totals[v]);
    }),
  );
  totals.forEach((total, v) => store(k, at(digest, 4 * lanes * v), total, 'i32', 4, lanes));
}
