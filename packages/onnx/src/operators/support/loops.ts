// What Loop and Scan share.
import type { TensorData } from '@heddle/types';
import { invalid } from '../../errors.js';
import type { BodyCall } from '../operator.js';
import type { Stack } from './stacks.js';

export function checkGiven(names: readonly string[]): void {
  if (names.includes('')) invalid('it leaves out an input that its graph needs.');
}

/**
 * A loop that ran no iteration must still give its collected outputs a type. If the model declares none, this runs the
 * body once as a trial to learn it.
 */
export function* learnTypes(
  stacks: readonly Stack[],
  inputs: () => TensorData[],
): Generator<BodyCall, void, TensorData[]> {
  if (!stacks.some((stack) => stack.isUntyped)) return;
  const examples = (yield [0, inputs(), true]).slice(-stacks.length);
  stacks.forEach((stack, i) => stack.learnType(examples[i]));
}
