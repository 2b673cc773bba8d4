// What LSTM, GRU and RNN share: directions, layouts, activations, sequence lengths, and the walk over a sequence.
import { dim, type Dims, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, quote, showList, unimplemented } from '../../errors.js';
import { type Attribute, choice, flag, float, floats, int, optional } from '../attributes.js';
import { form, type Form, type Parsed } from '../operator.js';
import { widen } from './floats.js';
import { multiplyToFloat, quantizeByRange } from './quantized.js';
import { checkedIndices } from './flat-indices.js';
import { itemOf, range, reverse } from './shapes.js';

/** Each has the defaults of the parameters that it takes: none, alpha, or alpha and beta. */
const functions: Record<string, readonly [number[], (g: Subgraph, x: Value, alpha: number, beta: number) => Value]> = {
  relu: [[], (g, x) => g.relu(x)],
  tanh: [[], (g, x) => g.tanh(x)],
  sigmoid: [[], (g, x) => g.sigmoid(x)],
  softsign: [[], (g, x) => g.softsign(x)],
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
  /** Multiplies a hidden state by the recurrent weights, quantised or not. */
  readonly recur: (state: Value) => Value;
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
  /**
   * Returns the bias to add to `X * W`, and a function that takes one time step of that sum and the previous states,
   * and returns the next states.
   */
  prepare(g: Subgraph, direction: Direction): [Value, (input: Value, states: readonly Value[]) => Value[]];
}

const directionsOf = ({ direction }: Options): number => (direction === 'bidirectional' ? 2 : 1);
const isReversed = ({ direction }: Options, d: number): boolean => direction === 'reverse' || d === 1;

function checkShape(x: Value | undefined, expected: Dims, name: string): void {
  if (x && !dim.equalLists(x.dims, expected))
    invalid(`${name} must be ${showList(expected)}, not ${showList(x.dims)}.`);
}

function activationsOf(g: Subgraph, cell: Cell, options: Options, d: number): Direction['activations'] {
  const each = cell.activations.length;
  const names = options.activations?.length ? options.activations : [...cell.activations, ...cell.activations];
  if (names.length < each * directionsOf(options)) invalid(`it needs ${each} activation(s) for each direction.`);
  // activation_alpha and activation_beta have entries only for the activations that take that parameter.
  const lists = [[...options.activation_alpha], [...options.activation_beta]];
  const all = names.map((name) => {
    const [defaults, apply] = functions[name];
    const [alpha, beta] = defaults.map((fallback, i) => lists[i].shift() ?? fallback);
    return (x: Value) => apply(g, x, alpha, beta);
  });
  return all.slice(d * each, (d + 1) * each);
}

interface Walk {
  readonly x: Value;
  readonly lengths: Value | undefined;
  /** Each is [batch, hidden], or zeros if it is left out. */
  readonly initial: readonly (Value | undefined)[];
  readonly weights: readonly Value[];
}

/** Walks direction `d` over all of `x`. Gives the outputs, with an axis of one direction, then the last states. */
function walk(g: Subgraph, cell: Cell, options: Options, d: number, { x, lengths, initial, weights }: Walk): Value[] {
  const [w, r, b, p, ...scalesAndZeros] = weights;
  const { layout, clip } = options;
  const input = widen(g, layout ? g.transpose(x, [1, 0, 2]) : x);
  const [steps, batch, size] = input.dims;
  const isQuantized = scalesAndZeros.length > 0;
  const hidden = options.hidden_size ?? r.shape[r.shape.length - (isQuantized ? 2 : 1)];
  const [directions, width] = [directionsOf(options), cell.gates * hidden];
  checkShape(w, isQuantized ? [directions, size, width] : [directions, width, size], 'W');
  checkShape(r, isQuantized ? [directions, hidden, width] : [directions, width, hidden], 'R');
  checkShape(b, [directions, 2 * width], 'B');
  checkShape(p, [directions, 3 * hidden], 'P');
  for (const state of initial) checkShape(state, [batch, hidden], "each direction's initial state");

  const own = (all: Value): Value => widen(g, itemOf(g, all, 0, d));
  const zeroValue = (...shape: Dims): Value => g.broadcast(g.scalar(0, input.dtype), shape);
  const productWith = (all: Value, [scale, zero]: readonly Value[]): ((rows: Value) => Value) => {
    const matrix = own(all);
    if (!isQuantized) return (rows) => g.dot(rows, matrix, { transposeB: true });
    return (rows) => multiplyToFloat(g, quantizeByRange(g, rows), [matrix, own(scale), own(zero)]);
  };
  const [bias, advance] = cell.prepare(g, {
    recurrent: g.transpose(own(r)),
    recur: productWith(r, scalesAndZeros.slice(2)),
    biases: g.split(b ? own(b) : zeroValue(2 * width), 2) as [Value, Value],
    peepholes: p && own(p),
    activations: activationsOf(g, cell, options, d),
    clip: (value) => (clip === undefined ? value : g.clamp(value, -clip, clip)),
    flagged: cell.flag !== undefined && options[cell.flag] === true,
  });
  const projected = g.add(productWith(w, scalesAndZeros)(input), bias);

  const step = (t: Value, inputs: Value, states: readonly Value[]) => {
    const next = advance(inputs, states);
    const live = lengths && g.greater(g.reshape(lengths, [batch, 1]), t);
    return live
      ? { states: next.map((state, i) => g.select(live, state, states[i])), collected: [g.select(live, next[0], 0)] }
      : { states: next, collected: [next[0]] };
  };
  const first = range(cell.states).map((i) => widen(g, initial[i] ?? zeroValue(batch, hidden)));
  const timeOf = (trip: Value): Value =>
    isReversed(options, d) ? g.sub(g.sizes([dim.sub(steps, 1)], []), trip) : trip;
  // A streaming model takes one step on each run, which is not worth a loop.
  const { states, collected } =
    steps === 1
      ? step(g.scalar(0, 'i32'), itemOf(g, projected, 0, 0), first)
      : g.loop(steps, first, (trip, states) => step(timeOf(trip), g.gather(projected, timeOf(trip)), states));
  const taken = g.reshape(collected[0], [steps, 1, batch, hidden]);
  const all = isReversed(options, d) ? reverse(g, taken, 0) : taken;
  return [layout ? g.transpose(all, [2, 0, 1, 3]) : all, ...states].map((result) => g.convert(result, x.dtype));
}

function lower(g: Subgraph, cell: Cell, options: Options, inputs: readonly Value[]): Value[] {
  const [x, w, r, b, given, h, c, p, ...scalesAndZeros] = inputs;
  if (x.dims.length !== 3) invalid(`X must have 3 axes, not ${showList(x.dims)}.`);
  const axis = Number(options.layout);
  checkShape(given, [x.dims[1 - axis]], 'sequence_lens');
  for (const state of [h, c]) {
    if (state && (state.dims.length !== 3 || state.shape[axis] !== directionsOf(options)))
      invalid(`an initial state of ${showList(state.dims)} does not have ${directionsOf(options)} direction(s).`);
  }
  // The lengths are checked by a gather, which would wrap a negative one. So that is replaced by one that is too long.
  const tooLong = dim.add(x.dims[axis], 1);
  const lengths =
    given && checkedIndices(g, g.select(g.less(given, 0), g.sizes([tooLong], [], given.dtype), given), tooLong);
  const walks = range(directionsOf(options)).map((d) => {
    const initial = [h, c].map((state) => state && itemOf(g, state, axis, d));
    const [all, ...states] = walk(g, cell, options, d, {
      x,
      lengths,
      initial,
      weights: [w, r, b, p, ...scalesAndZeros],
    });
    // As in onnxruntime, an empty sequence ends in zeros and not in its initial state.
    const last = states.map((state) =>
      lengths ? g.select(g.greater(g.reshape(lengths, [lengths.dims[0], 1]), 0), state, 0) : state,
    );
    return [all, ...last.map((state) => g.reshape(state, state.dims.toSpliced(axis, 0, 1)))];
  });
  return walks[0].map((_, i) =>
    g.concatenate(
      walks.map((results) => results[i]),
      i === 0 ? axis + 1 : axis,
    ),
  );
}

/**
 * Declares a recurrent operator. Its inputs are X, W, R, B, sequence_lens and the initial states, then any peepholes. If
 * a scale and a zero point follow for W and for R, those two are quantised, and transposed.
 */
export const recurrent = (cell: Cell, mostInputs: number): Form =>
  form({
    since: 7,
    inputs: [3, mostInputs],
    outputs: 1 + cell.states,
    attributes: cell.flag ? { ...common, [cell.flag]: flag(false) } : common,
    repeats: true,
    lower: (g, inputs, options) => lower(g, cell, options, inputs),
  });
