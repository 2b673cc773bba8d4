// If and Loop, which run the graphs in their attributes. Scan is in `scan-loop.ts`.
import type { TensorData } from '@heddle/types';
import type { Trip, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { controlForm, type Driver, type Repeat } from '../operator.js';
import { checkBody, type NodeSignature } from '../signatures.js';
import { checkGiven, learnTypes } from '../support/loops.js';
import { Stack } from '../support/stacks.js';

function soleElement({ dtype, shape, data }: TensorData, expected: 'bool' | 'i64', what: string): number {
  if (dtype !== expected || data.length !== 1)
    invalid(`${what} must be one ${expected}, not ${dtype} ${showList(shape)}.`);
  return Number(data[0]);
}

const isTrue = (condition: TensorData): boolean => soleElement(condition, 'bool', 'the condition') !== 0;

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

/**
 * Compiles a batch of a Loop's iterations: one for each of `counters`, or fewer if the condition turns false. It
 * returns the body's outputs, and then the number of iterations that ran.
 */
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

/**
 * The most iterations in the first batch of a Loop. A batch reserves the collected outputs of all its iterations, though
 * the loop may end early, so batches start small and grow with the number of iterations done.
 */
const FIRST_BATCH = 256;
/** The most iterations in any batch. */
const LONGEST_BATCH = 4096;

/**
 * The Loop nodes whose carried values have been seen to change shape. A compiled loop cannot do that, so these start
 * with single iterations.
 */
const reshaping = new WeakSet<NodeSignature>();

const sameTypes = (a: readonly TensorData[], b: readonly TensorData[]): boolean =>
  a.every(({ dtype, shape }, i) => dtype === b[i].dtype && String(shape) === String(b[i].shape));

function* driveLoop(
  [limit, start, ...initial]: readonly (TensorData | undefined)[],
  node: NodeSignature,
  bodies: number,
): Driver {
  const [body] = node.bodies;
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

  let [mayBatch, isSteady] = [bodies > 1, !reshaping.has(node)];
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
      // The batch failed. A single iteration follows, which reports any real error. If the first batch failed, the
      // cause may be shapes that change only at the start, so batches get one more try once the shapes are steady.
      mayBatch = i === 0 && !reshaping.has(node);
    }
    const results: TensorData[] = yield [0, [counters(i++), ...states]];
    isSteady = sameTypes(states.slice(1), results.slice(1));
    if (!isSteady) reshaping.add(node);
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
