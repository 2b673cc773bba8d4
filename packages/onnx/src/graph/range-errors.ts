// Some operators check their data with a gather, since that is the one kind of kernel that can fail a run. The compiler's
// error then speaks of a gather, an index and an axis, none of which the model has. This file rewords such an error in
// terms of the operator's own inputs.
import { HeddleError } from '@heddle/types';
import { describeNode, type ResolvedNode } from './nodes.js';

/** The most samples along one axis of a bin that `g.alignRegions` takes. It checks that on an axis of one more. */
const MOST_SAMPLES = 4096;

const outsideAxis = (index: string, size: number): string => `the index ${index} is outside an axis of size ${size}.`;

/** For each such operator, what it means that its gather found `index` on an axis of `size`. */
const reasons = new Map<string, (index: string, size: number) => string>([
  [
    'Compress',
    (index, size) => `the condition is true at position ${index}, and the input has only ${size} to choose from.`,
  ],
  ['Scatter', outsideAxis],
  ['ScatterElements', outsideAxis],
  ['ScatterND', outsideAxis],
  ['TensorScatter', (_, size) => `at write_indices, the update does not fit in a cache of ${size}.`],
  [
    'OneHotEncoder',
    (_, size) =>
      `X holds a value that is not among its ${size} categories. Set zeros to 1 to encode such values as zeros.`,
  ],
  [
    'RoiAlign',
    (index, size) =>
      size === MOST_SAMPLES + 1
        ? `a region in rois needs ${index} samples along a bin, past the limit of ${MOST_SAMPLES}. Set sampling_ratio to at most that.`
        : `batch_indices names an image that is not in X, whose batch size is ${size}.`,
  ],
]);

/** The compiler's message. It ends with the node's name. A gather of constants fails without one, and is not reworded. */
const GATHER_ERROR = /^gather: the index (-?\d+) is outside an axis of size (\d+), in (.*)\.$/s;

/** A node whose range errors are reworded. It is plain data, so that the cache on disk can hold it. */
export type RangeCheck = Pick<ResolvedNode, 'name' | 'opType'>;

/** Finds such nodes, in bodies too. */
export function findRangeChecks(nodes: readonly ResolvedNode[], found: RangeCheck[] = []): RangeCheck[] {
  for (let i = 0; i < nodes.length; i++) {
    const { name, opType, bodies } = nodes[i];
    if (reasons.has(opType)) found.push({ name, opType });
    for (let j = 0; j < bodies.length; j++) findRangeChecks(bodies[j].nodes, found);
  }
  return found;
}

/** Rewords the error of a run if it comes from the gather of one of `checks`. Any other error is returned as it is. */
export function rewordRangeError(error: unknown, checks: readonly RangeCheck[]): unknown {
  if (!(error instanceof HeddleError)) return error;
  const [, index, size, name] = GATHER_ERROR.exec(error.message) ?? [];
  const node = checks.find((check) => check.name === name);
  if (!node) return error;
  const reason = reasons.get(node.opType)?.(index, Number(size));
  return new HeddleError(error.code, `${describeNode(node)}: ${reason}`, { cause: error });
}
