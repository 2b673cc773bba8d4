import type { TensorData } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { within } from '../errors.js';
import type { Weight } from '../load/weights.js';
import { TooLong } from '../operators/operator.js';
import type { Segment } from './segments.js';
import { describeStep, type Step } from './steps.js';

/**
 * Writes a segment with the builder, and gives its outputs.
 * @param given Its inputs, then its pinned values.
 */
export function lowerSegment(
  g: Subgraph,
  segment: Segment,
  initializers: ReadonlyMap<string, Weight>,
  given: readonly Value[],
): Value[] {
  const values = new Map([...segment.inputs, ...segment.pinned].map((name, i) => [name, given[i]]));
  const valueOf = (name: string): Value => (values.get(name) ?? initializers.get(name)?.value(g)) as Value;

  function lowerBranch(step: Step, choose: (condition: TensorData) => number): Value[] {
    const branch = step.bodies[choose(g.evaluate(valueOf(step.inputs[0])) as TensorData)];
    lowerSteps(branch.steps);
    return branch.outputs.map(({ name }) => valueOf(name));
  }

  function lowerSteps(steps: readonly Step[]): void {
    for (const step of steps) {
      const { form, outputs } = step;
      try {
        const lowered = form.control?.choose
          ? lowerBranch(step, form.control.choose)
          : form.lower(g, step.inputs.map(valueOf), step.attributes, outputs.length);
        for (let i = 0; i < outputs.length; i++) {
          // A value that is pinned stays the constant that it was given as.
          if (!outputs[i] || values.has(outputs[i])) continue;
          values.set(outputs[i], g.name('dtype' in lowered ? lowered : lowered[i], step.name));
        }
      } catch (error) {
        throw error instanceof TooLong ? error : within(describeStep(step), error);
      }
    }
  }

  lowerSteps(segment.steps);
  return segment.outputs.map(valueOf);
}
