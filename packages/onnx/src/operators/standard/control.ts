// Operators that run graphs of their own.
import type { TensorData } from '@heddle/types';
import { dim, type Trip, type Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { type Body, checkBody, type Step } from '../../plan/steps.js';
import { zeros } from '../../tensor-data.js';
import { int, ints, optional } from '../attributes.js';
import { type Call, controlForm, type Drive, type Repeat } from '../operator.js';
import { axisOf, range, reverse } from '../support/shapes.js';
import { itemAt, Stack } from '../support/stacks.js';

function soleElement({ dtype, shape, data }: TensorData, expected: 'bool' | 'i64', what: string): number {
  if (dtype !== expected || data.length !== 1)
    invalid(`${what} must be one ${expected}, not ${dtype} ${showList(shape)}.`);
  return Number(data[0]);
}

const isTrue = (condition: TensorData): boolean => soleElement(condition, 'bool', 'the condition') !== 0;

function checkGiven(names: readonly string[]): void {
  if (names.includes('')) invalid('it leaves out an input that its graph needs.');
}

/** After no iteration, tries the body once for the types of the collected outputs that the model does not declare. */
function* learnTypes(stacks: readonly Stack[], inputs: () => TensorData[]): Generator<Call, void, TensorData[]> {
  if (!stacks.some((stack) => stack.isUntyped)) return;
  const examples = (yield [0, inputs(), true]).slice(-stacks.length);
  stacks.forEach((stack, i) => stack.learnType(examples[i]));
}

const choose = (condition: TensorData): number => (isTrue(condition) ? 0 : 1);

export const If = controlForm(
  { since: 1, inputs: 1, shapeInputs: [0] },
  {
    bodies: ['then_branch', 'else_branch'],
    check: ({ bodies, outputs }) => bodies.forEach((body) => checkBody(body, 0, outputs.length)),
    choose,
    *drive([condition]) {
      return yield [choose(condition as TensorData), []];
    },
  },
);

/** Runs up to one trip for each counter, and gives the number of trips after the body's outputs. */
const repeatLoop: Repeat = (g, [counters, ...initial], _, body) => {
  const oneTrip = (trip: Value, states: Value[]): Trip => {
    const [condition, ...others] = body([g.gather(counters, trip), ...states]);
    const carried = initial.length - 1;
    return {
      states: [g.reshape(condition, states[0].dims), ...others.slice(0, carried)],
      collected: others.slice(carried),
    };
  };
  const { states, collected, trips } = g.loop(counters.dims[0], initial, oneTrip, { condition: 0 });
  return [...states, ...collected, trips];
};

/** The most trips of the first batch, and of any. Batches grow, since the loop may end early and collects for them all. */
const [FIRST_BATCH, LONGEST_BATCH] = [256, 4096];

/** The loops that have changed the shape of a carried value, which a compiled loop cannot do. */
const reshaping = new WeakSet<Step>();

const sameTypes = (a: readonly TensorData[], b: readonly TensorData[]): boolean =>
  a.every(({ dtype, shape }, i) => dtype === b[i].dtype && String(shape) === String(b[i].shape));

function* driveLoop(
  [limit, start, ...initial]: readonly (TensorData | undefined)[],
  step: Step,
  bodies: number,
): Drive {
  const [body] = step.bodies;
  const count = limit ? soleElement(limit, 'i64', 'the trip count') : Infinity;
  // Some exporters declare the counter and the condition with one axis.
  const [counterShape, conditionShape] = body.inputs.map(({ shape }) => (shape?.length === 1 ? [1] : []));
  const stacks = body.outputs.slice(1 + initial.length).map((output) => new Stack(output));
  let states = [start ?? { dtype: 'bool', shape: conditionShape, data: Uint8Array.of(1) }, ...initial] as TensorData[];
  const counters = (first: number, ...batch: number[]): TensorData => ({
    dtype: 'i64',
    shape: [...batch, ...counterShape],
    data: new BigInt64Array(batch[0] ?? 1).map((_, i) => BigInt(first + i)),
  });

  let [mayBatch, isSteady] = [bodies > 1, !reshaping.has(step)];
  for (let i = 0; i < count && isTrue(states[0]);) {
    if (mayBatch && isSteady) {
      const length = Math.min(count - i, Math.max(i, FIRST_BATCH), LONGEST_BATCH);
      const results: TensorData[] = yield [1, [counters(i, length), ...states], true];
      const trips = results.at(-1)?.data[0] as number | undefined;
      if (trips !== undefined) {
        stacks.forEach((stack, at) => stack.pushAll(results[states.length + at], trips));
        states = results.slice(0, states.length);
        i += trips;
        continue;
      }
      // Single trips tell what went wrong. If it is that shapes change at first, batches get one more try later.
      mayBatch = i === 0 && !reshaping.has(step);
    }
    const results: TensorData[] = yield [0, [counters(i++), ...states]];
    isSteady = sameTypes(states.slice(1), results.slice(1));
    if (!isSteady) reshaping.add(step);
    stacks.forEach((stack, at) => stack.push(results[states.length + at]));
    states = results.slice(0, states.length);
  }
  yield* learnTypes(stacks, () => [counters(0), ...states]);
  return [...states.slice(1), ...stacks.map((stack) => stack.join())];
}

export const Loop = controlForm(
  { since: 1, inputs: [0, Infinity] },
  {
    bodies: ['body'],
    check({ bodies: [body], inputs, outputs }) {
      const carried = inputs.slice(2);
      checkGiven(carried);
      checkBody(body, 2 + carried.length, 1 + Math.max(carried.length, outputs.length));
    },
    carried: ({ inputs }) => ({ count: inputs.length - 2, input: 2, bodyInput: 2, bodyOutput: 1 }),
    batch: controlForm({ since: 1, inputs: [0, Infinity] }, { bodies: ['body'], repeat: repeatLoop, drive: driveLoop }),
    drive: driveLoop,
  },
);

interface ScanAttributes {
  readonly num_scan_inputs: number;
  readonly scan_input_axes?: readonly number[];
  readonly scan_input_directions?: readonly number[];
  readonly scan_output_axes?: readonly number[];
  readonly scan_output_directions?: readonly number[];
}

function checkScan(body: Body, inputs: readonly string[], outputs: number, attributes: ScanAttributes): void {
  const { num_scan_inputs: scanned, scan_input_directions, scan_output_directions } = attributes;
  if (scanned < 1 || scanned > inputs.length) invalid(`it cannot scan ${scanned} of ${inputs.length} input(s).`);
  const states = inputs.length - scanned;
  checkGiven(inputs);
  checkBody(body, inputs.length, Math.max(states, outputs));
  const checkLength = (expected: number, ...lists: (readonly number[] | undefined)[]): void => {
    for (const list of lists)
      if (list && list.length !== expected) invalid(`${showList(list)} must have ${expected} axes or directions.`);
  };
  checkLength(scanned, attributes.scan_input_axes, scan_input_directions);
  checkLength(body.outputs.length - states, attributes.scan_output_axes, scan_output_directions);
  if ([...(scan_input_directions ?? []), ...(scan_output_directions ?? [])].some((way) => way !== 0 && way !== 1))
    invalid('a direction must be 0 or 1.');
}

/** @param limit How many of the positions take part. The results are filled up with zeros. */
function* scan(body: Body, inputs: readonly TensorData[], attributes: ScanAttributes, limit?: number): Drive {
  let states = inputs.slice(0, -attributes.num_scan_inputs);
  const scanned = inputs.slice(states.length);
  const axes = scanned.map(({ shape }, i) => axisOf(attributes.scan_input_axes?.[i] ?? 0, shape.length));
  const lengths = scanned.map(({ shape }, i) => shape[axes[i]]);
  if (new Set(lengths).size > 1) invalid(`the scanned inputs have different lengths: ${showList(lengths)}.`);
  const count = limit ?? lengths[0];
  if (count < 0 || count > lengths[0]) invalid(`a sequence length of ${count} is outside 0 to ${lengths[0]}.`);
  const stacks = body.outputs.slice(states.length).map((output) => new Stack(output));
  for (let t = 0; t < count; t++) {
    const items = scanned.map((x, i) => itemAt(x, axes[i], attributes.scan_input_directions?.[i] ? count - 1 - t : t));
    const results: TensorData[] = yield [0, [...states, ...items]];
    states = results.slice(0, states.length);
    stacks.forEach((stack, i) => stack.push(results[states.length + i]));
  }
  const blank = ({ dtype, shape }: TensorData, i: number): TensorData => zeros(dtype, shape.toSpliced(axes[i], 1));
  yield* learnTypes(stacks, () => [...states, ...scanned.map(blank)]);
  const joined = stacks.map((stack, i) =>
    stack.join(attributes.scan_output_axes?.[i], attributes.scan_output_directions?.[i] === 1, lengths[0]),
  );
  return [...states, ...joined];
}

/** Opset 8 has one list of directions, under another name. */
const scanAttributes = ({ attributes }: Step): ScanAttributes =>
  ({ scan_input_directions: attributes.directions, ...attributes }) as unknown as ScanAttributes;

const repeatScan: Repeat = (g, inputs, step, body) => {
  const attributes = scanAttributes(step);
  const initial = inputs.slice(0, -attributes.num_scan_inputs);
  const scanned = inputs.slice(initial.length).map((x, i) => {
    const axis = axisOf(attributes.scan_input_axes?.[i] ?? 0, x.dims.length);
    const items = g.transpose(x, [axis, ...range(x.dims.length).toSpliced(axis, 1)]);
    return attributes.scan_input_directions?.[i] ? reverse(g, items, 0) : items;
  });
  const lengths = scanned.map(({ dims }) => dims[0]);
  if (!lengths.every((length) => dim.equal(length, lengths[0]))) {
    invalid(`the scanned inputs have different lengths: ${showList(lengths)}.`);
  }
  const { states, collected } = g.loop(lengths[0], initial, (trip, states) => {
    const results = body([...states, ...scanned.map((x) => g.gather(x, trip))]);
    return { states: results.slice(0, states.length), collected: results.slice(states.length) };
  });
  const joined = collected.map((x, i) => {
    const axis = axisOf(attributes.scan_output_axes?.[i] ?? 0, x.dims.length);
    const items = attributes.scan_output_directions?.[i] ? reverse(g, x, 0) : x;
    return g.transpose(items, range(x.dims.length).slice(1).toSpliced(axis, 0, 0));
  });
  return [...states, ...joined];
};

export const Scan = [
  // Every input and output has a batch axis first, and the first input has the length of each sequence.
  controlForm(
    { since: 8, inputs: [0, Infinity], attributes: { num_scan_inputs: int, directions: optional(ints) } },
    {
      bodies: ['body'],
      check: (step) => checkScan(step.bodies[0], step.inputs.slice(1), step.outputs.length, scanAttributes(step)),
      *drive([lengths, ...rest], step) {
        const inputs = rest as TensorData[];
        const [batch] = inputs[0].shape;
        if ([...inputs, lengths ?? inputs[0]].some(({ shape }) => shape.length === 0 || shape[0] !== batch))
          invalid('its inputs must have a batch axis of one size.');
        const stacks = step.bodies[0].outputs.map((output) => new Stack(output));
        for (const b of range(batch)) {
          const items = inputs.map((x) => itemAt(x, 0, b));
          const results = yield* scan(step.bodies[0], items, scanAttributes(step), lengths && Number(lengths.data[b]));
          stacks.forEach((stack, i) => stack.push(results[i]));
        }
        return stacks.map((stack) => stack.join());
      },
    },
  ),
  controlForm(
    {
      since: 9,
      inputs: [1, Infinity],
      attributes: {
        num_scan_inputs: int,
        scan_input_axes: optional(ints),
        scan_input_directions: optional(ints),
        scan_output_axes: optional(ints),
        scan_output_directions: optional(ints),
      },
    },
    {
      bodies: ['body'],
      check: (step) => checkScan(step.bodies[0], step.inputs, step.outputs.length, scanAttributes(step)),
      carried: (step) => ({
        count: step.inputs.length - scanAttributes(step).num_scan_inputs,
        input: 0,
        bodyInput: 0,
        bodyOutput: 0,
      }),
      repeat: repeatScan,
      drive: (inputs, step) => scan(step.bodies[0], inputs as TensorData[], scanAttributes(step)),
    },
  ),
];
