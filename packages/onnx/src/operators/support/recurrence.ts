// What LSTM, GRU and RNN share: directions, layouts, activations, sequence lengths, and the walk over a sequence.
//
// A short sequence is written out step by step, in the segment around it. A long one is run in pieces that share their code.
import type { TensorData } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, quote, showList, unimplemented } from '../../errors.js';
import type { Step } from '../../plan/steps.js';
import { zeros } from '../../tensor-data.js';
import { type Attribute, choice, flag, float, floats, int, optional } from '../attributes.js';
import { type Drive, form, type Form, type Parsed, TooLong } from '../operator.js';
import { widen } from './floats.js';
import { copyAlong, itemAt, sliceAlong } from './sequences.js';
import { range, sliceAxis } from './shapes.js';

/** The longest sequence that is written out whole, and the length of the pieces of a longer one. */
const MAX_UNROLLED = 64;
const PIECE = 32;

/** Each has the defaults of the parameters that it takes: none, alpha, or alpha and beta. */
const functions: Record<string, readonly [number[], (g: Subgraph, x: Value, alpha: number, beta: number) => Value]> = {
  relu: [[], (g, x) => g.relu(x)],
  tanh: [[], (g, x) => g.tanh(x)],
  sigmoid: [[], (g, x) => g.sigmoid(x)],
  softsign: [[], (g, x) => g.div(x, g.add(g.abs(x), 1))],
  softplus: [[], (g, x) => g.softplus(x)],
  affine: [[1, 0], (g, x, alpha, beta) => g.add(g.mul(x, alpha), beta)],
  leakyrelu: [[0.01], (g, x, alpha) => g.leakyRelu(x, alpha)],
  thresholdedrelu: [[1], (g, x, alpha) => g.select(g.greater(x, alpha), x, 0)],
  scaledtanh: [[1, 1], (g, x, alpha, beta) => g.mul(g.tanh(g.mul(x, beta)), alpha)],
  hardsigmoid: [[0.2, 0.5], (g, x, alpha, beta) => g.clamp(g.add(g.mul(x, alpha), beta), 0, 1)],
  elu: [[1], (g, x, alpha) => g.elu(x, alpha)],
};

const activationNames: Attribute<string[] | undefined> = {
  read: (given) =>
    given?.values.strings?.map((name) =>
      Object.hasOwn(functions, name.toLowerCase())
        ? name.toLowerCase()
        : unimplemented(`${quote(name)} is not supported.`),
    ),
};

const common = {
  activations: activationNames,
  activation_alpha: optional(floats, []),
  activation_beta: optional(floats, []),
  clip: optional(float),
  direction: choice('forward', 'reverse', 'bidirectional'),
  hidden_size: optional(int),
  layout: flag(false),
};

/** The common attributes, and the flag that an operator may have of its own. */
type Options = Parsed<typeof common> & Readonly<Record<string, unknown>>;

/** One direction of a layer. */
interface Direction {
  /** [hidden, gates * hidden] */
  readonly recurrent: Value;
  /** The input's and the recurrent bias, each [gates * hidden]. */
  readonly biases: readonly [Value, Value];
  readonly peepholes: Value | undefined;
  readonly activations: readonly ((x: Value) => Value)[];
  readonly clip: (x: Value) => Value;
  /** The value of the operator's own flag. */
  readonly flagged: boolean;
}

export interface Cell {
  readonly gates: number;
  /** How many tensors it carries from step to step. The first is its output. */
  readonly states: number;
  readonly activations: readonly string[];
  /** The name of an attribute that only it takes. */
  readonly flag?: string;
  /** Gives the bias to add to the projected input, and what makes the next states from a step of that and the last. */
  prepare(g: Subgraph, direction: Direction): [Value, (input: Value, states: readonly Value[]) => Value[]];
}

const directionsOf = ({ direction }: Options): number => (direction === 'bidirectional' ? 2 : 1);
const isReversed = ({ direction }: Options, d: number): boolean => direction === 'reverse' || d === 1;

function checkShape(
  x: { readonly shape: readonly number[] } | undefined,
  expected: readonly number[],
  name: string,
): void {
  if (x && String(x.shape) !== String(expected))
    invalid(`${name} must be ${showList(expected)}, not ${showList(x.shape)}.`);
}

function activationsOf(g: Subgraph, cell: Cell, options: Options, d: number): Direction['activations'] {
  const each = cell.activations.length;
  const names = options.activations?.length ? options.activations : [...cell.activations, ...cell.activations];
  if (names.length < each * directionsOf(options)) invalid(`it needs ${each} activation(s) for each direction.`);
  // The lists have an entry only for each function that takes one.
  const lists = [[...options.activation_alpha], [...options.activation_beta]];
  const all = names.map((name) => {
    const [defaults, apply] = functions[name];
    const [alpha, beta] = defaults.map((fallback, i) => lists[i].shift() ?? fallback);
    return (x: Value) => apply(g, x, alpha, beta);
  });
  return all.slice(d * each, (d + 1) * each);
}

const take = (g: Subgraph, x: Value, axis: number, index: number): Value =>
  g.reshape(sliceAxis(g, x, axis, index, 1), x.shape.toSpliced(axis, 1));

interface Walk {
  readonly x: Value;
  readonly lengths: Value | undefined;
  /** Each is [batch, hidden], or zeros if it is left out. */
  readonly initial: readonly (Value | undefined)[];
  readonly weights: readonly Value[];
}

/** Walks direction `d` over all of `x`. Gives the outputs, with an axis of one direction, then the last states. */
function walk(g: Subgraph, cell: Cell, options: Options, d: number, { x, lengths, initial, weights }: Walk): Value[] {
  const [w, r, b, p] = weights;
  const { layout, clip } = options;
  const input = widen(g, layout ? g.transpose(x, [1, 0, 2]) : x);
  const [steps, batch, size] = input.shape;
  const hidden = options.hidden_size ?? r.shape[r.shape.length - 1];
  const [directions, width] = [directionsOf(options), cell.gates * hidden];
  checkShape(w, [directions, width, size], 'W');
  checkShape(r, [directions, width, hidden], 'R');
  checkShape(b, [directions, 2 * width], 'B');
  checkShape(p, [directions, 3 * hidden], 'P');
  for (const state of initial) checkShape(state, [batch, hidden], "each direction's initial state");

  const own = (all: Value): Value => widen(g, take(g, all, 0, d));
  const zeroValue = (...shape: number[]): Value => g.broadcast(g.scalar(0, input.dtype), shape);
  const [bias, advance] = cell.prepare(g, {
    recurrent: g.transpose(own(r)),
    biases: g.split(b ? own(b) : zeroValue(2 * width), 2) as [Value, Value],
    peepholes: p && own(p),
    activations: activationsOf(g, cell, options, d),
    clip: (value) => (clip === undefined ? value : g.clamp(value, -clip, clip)),
    flagged: cell.flag !== undefined && options[cell.flag] === true,
  });
  const projected = g.add(g.dot(g.reshape(input, [steps * batch, size]), own(w), { transposeB: true }), bias);

  let states = range(cell.states).map((i) => widen(g, initial[i] ?? zeroValue(batch, hidden)));
  const outputs = range(steps).map(() => states[0]);
  for (const t of isReversed(options, d) ? range(steps).reverse() : range(steps)) {
    const next = advance(g.slice(projected, [t * batch, 0], [batch, width]), states);
    const live = lengths && g.greater(g.reshape(lengths, [batch, 1]), t);
    outputs[t] = live ? g.select(live, next[0], 0) : next[0];
    states = live ? next.map((state, i) => g.select(live, state, states[i])) : next;
  }
  const all = g.reshape(steps > 0 ? g.concatenate(outputs) : zeroValue(0), [steps, 1, batch, hidden]);
  return [layout ? g.transpose(all, [2, 0, 1, 3]) : all, ...states].map((result) => g.convert(result, x.dtype));
}

type Shaped = { readonly shape: readonly number[] } | undefined;

/** Gives the length of the sequence. */
function checkInputs(options: Options, x: readonly number[], lengths: Shaped, initial: readonly Shaped[]): number {
  if (x.length !== 3) invalid(`X must have 3 axes, not ${showList(x)}.`);
  const axis = Number(options.layout);
  checkShape(lengths, [x[1 - axis]], 'sequence_lens');
  for (const state of initial) {
    if (state && (state.shape.length !== 3 || state.shape[axis] !== directionsOf(options)))
      invalid(`an initial state of ${showList(state.shape)} does not have ${directionsOf(options)} direction(s).`);
  }
  return x[axis];
}

function lowerWhole(g: Subgraph, cell: Cell, options: Options, inputs: readonly Value[]): Value[] {
  const [x, w, r, b, given, h, c, p] = inputs;
  const steps = checkInputs(options, x.shape, given, [h, c]);
  if (steps > MAX_UNROLLED) throw new TooLong();
  // Looking a length up refuses one that is past the end.
  const lengths =
    given && g.gather(g.constant(range(steps + 1), undefined, 'i32'), g.select(g.less(given, 0), steps + 1, given));
  const axis = Number(options.layout);
  const walks = range(directionsOf(options)).map((d) => {
    const initial = [h, c].map((state) => state && take(g, state, axis, d));
    const [all, ...states] = walk(g, cell, options, d, { x, lengths, initial, weights: [w, r, b, p] });
    // As in onnxruntime, an empty sequence ends in zeros and not in its initial state.
    const last = states.map((state) =>
      lengths ? g.select(g.greater(g.reshape(lengths, [lengths.shape[0], 1]), 0), state, 0) : state,
    );
    return [all, ...last.map((state) => g.reshape(state, state.shape.toSpliced(axis, 0, 1)))];
  });
  return walks[0].map((_, i) =>
    g.concatenate(
      walks.map((results) => results[i]),
      i === 0 ? axis + 1 : axis,
    ),
  );
}

/** A piece takes its part of X, the lengths that remain and the states. An empty tensor stands for one left out. */
const piece = (cell: Cell, d: number): Form =>
  form({
    since: 1,
    inputs: [2 + cell.states, Infinity],
    outputs: 1 + cell.states,
    lower(g, [x, ...rest], options) {
      const [lengths, ...initial] = rest
        .slice(0, 1 + cell.states)
        .map((v) => (String(v.shape) === '0' ? undefined : v));
      return walk(g, cell, options as Options, d, { x, lengths, initial, weights: rest.slice(1 + cell.states) });
    },
  });

function* walkInPieces(cell: Cell, inputs: readonly (TensorData | undefined)[], step: Step): Drive {
  const options = step.attributes as Options;
  const [x, lengths, initial] = [inputs[0] as TensorData, inputs[4], range(cell.states).map((i) => inputs[5 + i])];
  const steps = checkInputs(options, x.shape, lengths, initial);
  const ends = lengths && Array.from(lengths.data as Int32Array, Number);
  if (ends?.some((end) => end < 0 || end > steps)) invalid(`sequence_lens must be from 0 to ${steps}.`);
  const [axis, directions, absent] = [Number(options.layout), directionsOf(options), zeros('i32', [0])];
  const starts = range(Math.max(Math.ceil(steps / PIECE), 1)).map((i) => i * PIECE);
  const walks: TensorData[][] = [];
  for (const d of range(directions)) {
    let states = initial.map((state) => (state ? itemAt(state, axis, d) : absent));
    let all: TensorData | undefined;
    for (const start of isReversed(options, d) ? starts.toReversed() : starts) {
      const count = Math.min(PIECE, steps - start);
      const left = ends
        ? { ...absent, shape: [ends.length], data: Int32Array.from(ends, (end) => end - start) }
        : absent;
      const [part, ...next]: TensorData[] = yield [d, [sliceAlong(x, axis, start, count), left, ...states]];
      all ??= zeros(part.dtype, part.shape.with(axis, steps));
      copyAlong(axis, count, part, 0, all, start);
      states = next;
    }
    for (const state of states) {
      const blank = zeros(state.dtype, state.shape.with(0, 1));
      ends?.forEach((end, row) => end === 0 && copyAlong(0, 1, blank, 0, state, row));
    }
    walks.push([all as TensorData, ...states.map((state) => ({ ...state, shape: state.shape.toSpliced(axis, 0, 1) }))]);
  }
  return walks[0].map(({ dtype, shape }, i) => {
    const along = i === 0 ? axis + 1 : axis;
    const joined = zeros(dtype, shape.with(along, directions));
    walks.forEach((results, d) => copyAlong(along, 1, results[i], 0, joined, d));
    return joined;
  });
}

/** Declares a recurrent operator. Its inputs are X, W, R, B, sequence_lens and the initial states, then any peepholes. */
export const recurrent = (cell: Cell, mostInputs: number): Form =>
  form({
    since: 7,
    inputs: [3, mostInputs],
    outputs: 1 + cell.states,
    attributes: cell.flag ? { ...common, [cell.flag]: flag(false) } : common,
    lower: (g, inputs, options) => lowerWhole(g, cell, options, inputs),
    pieces: {
      forms: [piece(cell, 0), piece(cell, 1)],
      inputs: 2 + cell.states,
      shared: [1, 2, 3, 7],
      drive: (inputs, step) => walkInPieces(cell, inputs, step),
    },
  });
