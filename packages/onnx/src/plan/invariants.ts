// A value that a loop hands from trip to trip unchanged, as some exporters do with weights, is taken out of what it
// carries. The body then reads it from outside, where it may be a constant, to be packed once.
import { unary } from '../operators/operator.js';
import { makeStep, type Step } from './steps.js';

export const aliasForm = unary(1, (_, x) => x);

/** A step that gives a value a second name. */
export const aliasStep = ({ name, opType }: Pick<Step, 'name' | 'opType'>, from: string, to: string): Step =>
  makeStep({ name, opType, form: aliasForm, attributes: {}, inputs: [from], outputs: [to], bodies: [] });

/** Gives the steps that take the place of this one. */
export function hoistInvariants(step: Step): Step[] {
  const carried = step.form.control?.carried?.(step);
  if (!carried) return [step];
  const [body] = step.bodies;
  const { count, input, bodyInput, bodyOutput } = carried;
  const sources = new Map(
    body.steps.flatMap(({ opType, inputs, outputs }) => (opType === 'Identity' ? [[outputs[0], inputs[0]]] : [])),
  );
  const sourceOf = (name: string): string => (sources.has(name) ? sourceOf(sources.get(name) as string) : name);
  const unchanged = Array.from({ length: Math.max(count, 0) }, (_, i) => i).filter(
    (i) => sourceOf(body.outputs[bodyOutput + i].name) === body.inputs[bodyInput + i].name,
  );
  if (unchanged.length === 0) return [step];

  const without = <T>(list: readonly T[], first: number): T[] => list.filter((_, i) => !unchanged.includes(i - first));
  const hoisted = {
    inputs: without(body.inputs, bodyInput),
    outputs: without(body.outputs, bodyOutput),
    steps: [
      ...unchanged.map((i) => aliasStep(step, step.inputs[input + i], body.inputs[bodyInput + i].name)),
      ...body.steps,
    ],
    captures: [...new Set([...body.captures, ...unchanged.map((i) => step.inputs[input + i])])],
  };
  return [
    makeStep({ ...step, inputs: without(step.inputs, input), outputs: without(step.outputs, 0), bodies: [hoisted] }),
    ...unchanged.filter((i) => step.outputs[i]).map((i) => aliasStep(step, step.inputs[input + i], step.outputs[i])),
  ];
}
