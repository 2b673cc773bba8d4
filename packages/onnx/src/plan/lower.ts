import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { within } from '../errors.js';
import type { Weight } from '../load/weights.js';
import type { Segment } from './segments.js';
import { describeStep } from './steps.js';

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
  for (const step of segment.steps) {
    try {
      const lowered = step.form.lower(g, step.inputs.map(valueOf), step.attributes, step.outputs.length);
      const results = 'dtype' in lowered ? [lowered] : lowered;
      step.outputs.forEach((name, i) => name && values.set(name, g.name(results[i], step.name)));
    } catch (error) {
      throw within(describeStep(step), error);
    }
  }
  return segment.outputs.map(valueOf);
}
