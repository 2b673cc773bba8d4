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
}

export interface Origin {
  /** The first stage that can compute the value. A graph's inputs come before all, at -1. */
  readonly stage: number;
  /** It folds to a constant while a segment is built: it comes from weights, shapes and pinned values. */
  readonly known: boolean;
  /** It comes from weights alone. */
  readonly constant: boolean;
  /** How many steps lie between it and the settings, if it comes from those and weights alone. Otherwise infinite. */
  readonly distance: number;
}

const WEIGHT: Origin = { stage: 0, known: true, constant: true, distance: 0 };
const FROM_LOOP: Origin = { stage: 0, known: false, constant: false, distance: Infinity };
const MAX_SETTING_SIZE = 8;
const PIECE_STEPS = 256;
const MAX_EARLY_STEPS = 8;

/** Whether it is worked out ahead of the first stage when it is pinned. That blocks the caller, so it must be cheap. */
export const isEarly = ({ distance }: Origin): boolean => distance <= MAX_EARLY_STEPS;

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

  /** It yields now and then. */
  *trace({ inputs, steps }: Flow): Generator<void, this> {
    for (const input of inputs)
      this.#origins.set(input.name, {
        stage: -1,
        known: false,
        constant: false,
        distance: isSetting(input) ? 0 : Infinity,
      });
    for (let at = 0; at < steps.length; at++) {
      if (at % PIECE_STEPS === 0) yield;
      this.#trace(steps[at]);
    }
    return this;
  }

  /** What no step computes and no input gives is an initializer. */
  of(name: string): Origin {
    return this.#origins.get(name) ?? WEIGHT;
  }

  /** Whether the step compiles with no cut before it and nothing pinned. */
  #trace(step: Step): boolean {
    const { form, reads } = step;
    let [stage, pinnedStage, distance] = [0, 0, 0];
    let [known, constant, pins] = [true, true, false];
    for (let i = 0; i < reads.length; i++) {
      const read = this.of(reads[i]);
      const pinned = !read.known && decidesShape(step, i);
      stage = Math.max(stage, read.stage);
      if (pinned && !isEarly(read)) pinnedStage = Math.max(pinnedStage, read.stage + 1);
      known &&= read.known || pinned || form.readsNoElements === true;
      constant &&= read.constant;
      if (!read.constant) distance = Math.max(distance, pinned ? Infinity : read.distance + 1);
      pins ||= pinned;
    }
    const repeats = form.repeats || form.control?.repeat !== undefined;
    if (repeats) for (const { name } of step.bodies.flatMap(({ inputs }) => inputs)) this.#origins.set(name, FROM_LOOP);
    const compiled = form.control
      ? (repeats || form.control.choose !== undefined) &&
        step.bodies.every(({ steps }) => steps.every((inner) => this.#trace(inner)))
      : !form.compute || (known && !form.neverFolds);
    if (compiled) stage = Math.max(stage, pinnedStage);
    if (stage % 2 === (compiled ? 1 : 0)) stage++;

    step.outputs.forEach((name, i) => {
      if (!name) return;
      if (form.control) known = step.bodies.every(({ outputs }) => this.of(outputs[i]?.name).known);
      this.#origins.set(name, {
        stage,
        known: compiled && !repeats && known,
        constant: compiled && !repeats && constant,
        distance: compiled && !repeats ? distance : Infinity,
      });
    });
    return compiled && !pins;
  }
}
