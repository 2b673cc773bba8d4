// Scan, which runs its body once for each position along an axis of its inputs.
import type { TensorData } from '@heddle/types';
import { dim } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { zeros } from '../../tensor-data.js';
import { int, ints, optional } from '../attributes.js';
import { controlForm, type Driver, type Repeat } from '../operator.js';
import { type BodySignature, checkBody, type NodeSignature } from '../signatures.js';
import { checkGiven, learnTypes } from '../support/loops.js';
import { axisOf, range, reverse } from '../support/shapes.js';
import { itemAt, Stack } from '../support/stacks.js';

interface ScanAttributes {
  readonly num_scan_inputs: number;
  readonly scan_input_axes?: readonly number[];
  readonly scan_input_directions?: readonly number[];
  readonly scan_output_axes?: readonly number[];
  readonly scan_output_directions?: readonly number[];
}

function checkScan(body: BodySignature, inputs: readonly string[], outputs: number, attributes: ScanAttributes): void {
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
function* scan(body: BodySignature, inputs: readonly TensorData[], attributes: ScanAttributes, limit?: number): Driver {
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
const scanAttributes = ({ attributes }: NodeSignature): ScanAttributes =>
  ({ scan_input_directions: attributes.directions, ...attributes }) as unknown as ScanAttributes;

const repeatScan: Repeat = (g, inputs, node, body) => {
  const attributes = scanAttributes(node);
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
      check: (node) => checkScan(node.bodies[0], node.inputs.slice(1), node.outputs.length, scanAttributes(node)),
      *drive([lengths, ...rest], node) {
        const inputs = rest as TensorData[];
        const [batch] = inputs[0].shape;
        if ([...inputs, lengths ?? inputs[0]].some(({ shape }) => shape.length === 0 || shape[0] !== batch))
          invalid('its inputs must have a batch axis of one size.');
        const stacks = node.bodies[0].outputs.map((output) => new Stack(output));
        for (const b of range(batch)) {
          const items = inputs.map((x) => itemAt(x, 0, b));
          const results = yield* scan(node.bodies[0], items, scanAttributes(node), lengths && Number(lengths.data[b]));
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
      check: (node) => checkScan(node.bodies[0], node.inputs, node.outputs.length, scanAttributes(node)),
      carried: (node) => ({
        count: node.inputs.length - scanAttributes(node).num_scan_inputs,
        input: 0,
        bodyInput: 0,
        bodyOutput: 0,
      }),
      repeat: repeatScan,
      drive: (inputs, node) => scan(node.bodies[0], inputs as TensorData[], scanAttributes(node)),
    },
  ),
];
