// Exporters write `unbind`, `chunk` and `stack` as a sequence that is made and at once taken apart. Such steps become
// compiled ones that read what the sequence was made from. A sequence that nothing reads any more is never made.
import { compiledItem, compiledJoin } from '../operators/support/sequence-parts.js';
import { makeStep, type Step } from './steps.js';

export function shortenSequences(steps: readonly Step[]): Step[] {
  const splits = new Map<string, Step>();
  /** The sequences whose items are known by name. */
  const lists = new Map<string, readonly string[]>();
  return steps.map((step) => {
    const { opType, inputs, outputs } = step;
    const [split, list] = [splits.get(inputs[0]), lists.get(inputs[0])];
    if (opType === 'SplitToSequence') splits.set(outputs[0], step);
    else if (opType === 'SequenceConstruct' || opType === 'SequenceEmpty') lists.set(outputs[0], inputs);
    else if (opType === 'SequenceInsert' && list && inputs.length === 2) lists.set(outputs[0], [...list, inputs[1]]);
    else if (opType === 'ConcatFromSequence' && list?.length)
      return makeStep({ ...step, form: compiledJoin, inputs: list });
    else if (opType === 'SequenceAt' && split) {
      return makeStep({
        ...step,
        form: compiledItem,
        attributes: split.attributes,
        inputs: [inputs[1], ...split.inputs],
      });
    }
    const bodies = step.bodies.map((body) => ({ ...body, steps: shortenSequences(body.steps) }));
    return bodies.length > 0 ? { ...step, bodies } : step;
  });
}
