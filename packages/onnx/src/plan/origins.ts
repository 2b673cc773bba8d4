// Works out how early each value of a graph can be had.
//
// Stages alternate: the even ones are compiled, and the odd ones run in JavaScript.
import type { Weight } from '../load/weights.js';
import type { Step, Terminal } from './steps.js';

/** Steps in an order in which they can run, with all that they read. */
export interface Flow {
  readonly inputs: readonly Terminal[];
  readonly outputs: readonly Terminal[];
  readonly initializers: ReadonlyMap<string, Weight>;
  readonly steps: readonly Step[];
  /** Set if operators over sequences are run piece by piece, because some are too long to write out. */
  readonly inPieces?: boolean;
}

export interface Origin {
  /** The first stage that can compute the value. A graph's inputs come before all, at -1. */
  readonly stage: number;
  /** It folds to a constant while a segment is built: it comes from weights, shapes and pinned values. */
  readonly known: boolean;
  /** It comes from weights alone. */
  readonly constant: boolean;
  /** It comes from weights and from settings alone, so it can be worked out ahead of the first stage. */
  readonly early: boolean;
}

const WEIGHT: Origin = { stage: 0, known: true, constant: true, early: true };
const MAX_SETTING_SIZE = 8;

/** A setting is an input of a few integers or flags, such as a sample rate. */
const isSetting = ({ dtype, shape }: Terminal): boolean =>
  dtype !== undefined &&
  /^[iu]|^bool/.test(dtype) &&
  shape !== undefined &&
  shape.reduce<number>((size, length) => size * (typeof length === 'number' ? length : NaN), 1) <= MAX_SETTING_SIZE;

/** Whether a compiled step is built for the elements of what it reads at this position. */
export const decidesShape = (step: Step, read: number): boolean => step.form.shapeInputs?.includes(read) ?? false;

export class Origins {
  readonly #origins = new Map<string, Origin>();
  readonly #inPieces: boolean;

  constructor({ inputs, steps, inPieces = false }: Flow) {
    this.#inPieces = inPieces;
    for (const input of inputs)
      this.#origins.set(input.name, { stage: -1, known: false, constant: false, early: isSetting(input) });
    for (const step of steps) this.#trace(step);
  }

  /** What no step computes and no input gives is an initializer. */
  of(name: string): Origin {
    return this.#origins.get(name) ?? WEIGHT;
  }

  /** Whether the step compiles with no cut before it and nothing pinned. */
  #trace(step: Step): boolean {
    const { form, reads } = step;
    let [stage, pinnedStage] = [0, 0];
    let [known, constant, early, pins] = [true, true, true, false];
    for (let i = 0; i < reads.length; i++) {
      const read = this.of(reads[i]);
      const pinned = !read.known && decidesShape(step, i);
      stage = Math.max(stage, read.stage);
      if (pinned && !read.early) pinnedStage = Math.max(pinnedStage, read.stage + 1);
      known &&= read.known || pinned || form.readsNoElements === true;
      constant &&= read.constant;
      early &&= read.early && !pinned;
      pins ||= pinned;
    }
    const compiled = form.control
      ? form.control.choose !== undefined &&
        step.bodies.every(({ steps }) => steps.every((inner) => this.#trace(inner)))
      : !(form.compute && !known) && !(form.pieces && this.#inPieces);
    if (compiled) stage = Math.max(stage, pinnedStage);
    if (stage % 2 === (compiled ? 1 : 0)) stage++;

    step.outputs.forEach((name, i) => {
      if (!name) return;
      if (form.control) known = step.bodies.every(({ outputs }) => this.of(outputs[i]?.name).known);
      this.#origins.set(name, {
        stage,
        known: compiled && known,
        constant: compiled && constant,
        early: compiled && early && !form.pieces,
      });
    });
    return compiled && !pins;
  }
}
