// Works out which of a model's values are strings, sequences, optionals or maps, since their stand-ins do not show it.
// A step that cannot take such a value is refused, and one that can only do so in JavaScript is made to run there.
import { Kind } from '../containers.js';
import type { Elements } from '../element-types.js';
import { unimplemented, within } from '../errors.js';
import { type Control, runTimeForm } from '../operators/operator.js';
import { given } from '../operators/support/host-tensors.js';
import { keysOfMaps } from '../operators/support/scores.js';
import { textCast } from '../operators/support/text.js';
import { aliasForm } from './invariants.js';
import { describeStep, makeStep, type Step } from './steps.js';

/** The standard operators that only move elements, and so work on the numbers that stand for strings. */
const MOVERS = new Set(
  `ArrayFeatureExtractor Compress Concat Expand Flatten Gather GatherElements GatherND Identity Reshape Slice Split Squeeze
   Tile Transpose Unsqueeze Where`.split(/\s+/),
);

/** Those that take strings and give numbers. */
const READERS = new Set(['Equal', 'Shape', 'Size']);

const CONTAINER = Kind.sequence | Kind.optional;

const handOn = runTimeForm({ since: 1, inputs: 1, compute: (inputs) => given(inputs)[0] });

const nameOfKind = (kind: number): string =>
  kind & Kind.maps ? 'maps' : kind & Kind.optional ? 'an optional' : kind & Kind.sequence ? 'a sequence' : 'strings';

export class Kinds {
  readonly #kinds = new Map<string, number>();
  /** The keys of the maps that each ZipMap's result stands for. */
  readonly keys = new Map<string, readonly string[]>();

  get hasSequences(): boolean {
    return [...this.#kinds.values()].some((kind) => kind & Kind.sequence);
  }

  of(name: string): number {
    return this.#kinds.get(name) ?? 0;
  }

  set(name: string, kind: number): void {
    if (kind && name) this.#kinds.set(name, kind);
  }

  /** Notes the kinds of what the steps compute, and gives the steps that are to run. */
  mark(steps: readonly Step[]): Step[] {
    return steps.map((step) => {
      try {
        return step.bodies.length > 0 ? this.#markControl(step) : this.#markPlain(step);
      } catch (error) {
        throw within(describeStep(step), error);
      }
    });
  }

  #markPlain(step: Step): Step {
    const { opType, form, attributes, outputs } = step;
    if (this.#kinds.size === 0 && !form.kinds && opType !== 'Cast') return step;
    const inputs = step.inputs.map((name) => this.of(name));
    const all = inputs.reduce((a, b) => a | b, 0);
    const give = (kinds: number | readonly number[]): void =>
      outputs.forEach((name, i) => this.set(name, typeof kinds === 'number' ? kinds : kinds[i]));

    if (opType === 'Identity' || form === aliasForm) {
      give(all);
      if (all & Kind.maps) this.keys.set(outputs[0], this.keys.get(step.inputs[0]) ?? []);
      return all & CONTAINER ? { ...step, form: handOn } : step;
    }
    if (form.kinds && !(all & Kind.maps)) {
      give(form.kinds(inputs, attributes));
      if (this.of(outputs[0]) & Kind.maps) this.keys.set(outputs[0], keysOfMaps(attributes));
      return step;
    }
    if (opType === 'Cast' && (all | Kind.text) === Kind.text && (all || (attributes.to as Elements).isText)) {
      give((attributes.to as Elements).isText ? Kind.text : 0);
      return { ...step, form: textCast(all === Kind.text) };
    }
    if (all === Kind.text && MOVERS.has(opType)) give(all);
    else if (all && !(all === Kind.text && READERS.has(opType))) unimplemented(`it cannot take ${nameOfKind(all)}.`);
    return step;
  }

  /** A body's inputs are the last of its step's. Its outputs are the first, but for a loop's condition. */
  #markControl(step: Step): Step {
    const { form, inputs, outputs } = step;
    const itemwise = step.opType === 'SequenceMap' ? Kind.sequence : 0;
    const bodies = step.bodies.map((body) => {
      body.inputs.forEach(({ name }, i) =>
        this.set(name, this.of(inputs[inputs.length - body.inputs.length + i]) & ~itemwise),
      );
      const steps = this.mark(body.steps);
      const results = body.outputs.slice(step.opType === 'Loop' ? 1 : 0);
      outputs.forEach((name, i) => this.set(name, this.of(name) | this.of(results[i].name) | itemwise));
      return { ...body, steps };
    });
    if (this.#kinds.size === 0) return step;
    const all = [...step.reads, ...outputs].reduce((kinds, name) => kinds | this.of(name), 0);
    if (all & Kind.maps) unimplemented('it cannot take or give maps.');
    const control = { ...(form.control as Control), choose: undefined, repeat: undefined, batch: undefined };
    return makeStep({ ...step, bodies, form: all & CONTAINER ? { ...form, control } : form });
  }
}
