// Adds the time of reading weights from memory to the steps' estimates, which otherwise count only arithmetic. A
// product with few rows spends most of its time on that, and two threads read twice as fast. So such a step is worth
// sharing among threads even if its arithmetic is not.
import { byteLengthOf } from '@heddle/types';
import { plus } from '../graph/dim.js';
import type { Step } from './steps.js';

/**
 * If a program has more bytes of weights than this, each is gone from a core's own cache by the time it is next used.
 */
const CACHED_BYTES = 2 * 2 ** 20;
/** What one core reads from memory in a cycle. */
const BYTES_PER_CYCLE = 4;

function packedBytesOf({ work, operands }: Step): number {
  const weights = work.kind === 'tile' ? operands[1].buffer : undefined;
  return weights?.kind === 'weights' ? byteLengthOf(weights.node) : 0;
}

/** @param layers How many layers the steps' one loop stands for, if they are those of a rolled graph. */
export function addMemoryTime(steps: readonly Step[], layers?: number): readonly Step[] {
  let loops = 0;
  const bytes = steps.map((step) => {
    loops += Number(step.work.kind === 'loop') - Number(step.work.kind === 'repeat');
    // A loop's weights are in the cache from its second trip on, unless each trip is a layer with its own.
    return loops > 0 && !layers ? 0 : packedBytesOf(step);
  });
  if (bytes.reduce((sum, each) => sum + each, 0) * (layers ?? 1) <= CACHED_BYTES) return steps;
  return steps.map((step, i) =>
    bytes[i] > 0 ? { ...step, cycles: plus(step.cycles, Math.ceil(bytes[i] / BYTES_PER_CYCLE)) } : step,
  );
}
