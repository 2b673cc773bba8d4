// Signal processing: windows, filter banks and spectra.
import type { DataType } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList } from '../../errors.js';
import { elementType, flag, int, optional } from '../attributes.js';
import { type Form, form } from '../operator.js';
import { workingType } from '../support/floats.js';
import { eachPart, fourier, inverseFourier, type Signal, withLength } from '../support/fourier.js';
import { integerOf, numberOf } from '../support/shape-inputs.js';
import { axisOf, range } from '../support/shapes.js';
import { checkCount, tabulate } from '../support/tables.js';

const output_datatype = optional<DataType>(elementType, 'f32');

const cosineWindow = (a0: number, a1: number, a2: number): Form =>
  form({
    since: 17,
    inputs: 1,
    shapeInputs: [0],
    attributes: { output_datatype, periodic: flag(true) },
    lower(g, [given], { output_datatype, periodic }) {
      const size = integerOf(g, given, 'size', 0);
      const step = (2 * Math.PI) / (periodic ? size : size - 1);
      return tabulate(g, [size], output_datatype, (_, n) => a0 - a1 * Math.cos(n * step) + a2 * Math.cos(2 * n * step));
    },
  });

export const HannWindow = cosineWindow(0.5, 0.5, 0);
export const HammingWindow = cosineWindow(25 / 46, 21 / 46, 0);
export const BlackmanWindow = cosineWindow(0.42, 0.5, 0.08);

const binsOf = (length: number): number => Math.floor(length / 2) + 1;

export const MelWeightMatrix = form({
  since: 17,
  inputs: 5,
  shapeInputs: [0, 1, 2, 3, 4],
  attributes: { output_datatype },
  lower(g, inputs, { output_datatype }) {
    const bands = checkCount(integerOf(g, inputs[0], 'num_mel_bins', 0));
    const length = integerOf(g, inputs[1], 'dft_length', 1);
    const rate = integerOf(g, inputs[2], 'sample_rate', 1);
    const hertz = [numberOf(g, inputs[3], 'lower_edge_hertz'), numberOf(g, inputs[4], 'upper_edge_hertz')];
    const binAt = (frequency: number): number => Math.floor(((length + 1) * frequency) / rate);
    if (!hertz.every((edge) => edge >= 0 && binAt(edge) < binsOf(length))) {
      invalid(`the edges ${showList(hertz)} must lie between 0 and half of the sample rate, ${rate}.`);
    }
    // The corners of the triangles are evenly spaced in mels, which are a multiple of this logarithm.
    const [low, high] = hertz.map((edge) => Math.log1p(edge / 700));
    const corners = range(bands + 2).map((i) => binAt(700 * Math.expm1(low + (i * (high - low)) / (bands + 2))));
    return tabulate(g, [binsOf(length), bands], output_datatype, (bin, band) => {
      const [peak, foot] = [corners[band + 1], corners[bin < corners[band + 1] ? band : band + 2]];
      return bin === peak ? 1 : Math.max(1 - Math.abs((bin - peak) / (foot - peak)), 0);
    });
  },
});

/** Takes apart a tensor whose last axis has a real part, or a real and an imaginary one. */
function toSignal(g: Subgraph, x: Value): Signal {
  const parts = x.shape.at(-1);
  if (x.shape.length < 2 || (parts !== 1 && parts !== 2)) {
    invalid(`the last axis of a signal must be 1 for real or 2 for complex, and its shape is ${showList(x.shape)}.`);
  }
  const working = g.convert(x, workingType(x.dtype));
  const [re, im] = g.split(working, parts, -1).map((part) => g.reshape(part, x.shape.slice(0, -1)));
  return { re, im };
}

function fromSignal(g: Subgraph, { re, im }: Signal, dtype: DataType): Value {
  const parts = (im ? [re, im] : [re]).map((part) => g.reshape(part, [...part.shape, 1]));
  return g.convert(g.concatenate(parts, -1), dtype);
}

function forward(g: Subgraph, x: Signal, length: number, onesided: boolean): Signal {
  if (onesided && x.im) invalid('a one-sided transform needs a real signal.');
  const sized = eachPart(x, (part) => withLength(g, part, length));
  return fourier(g, sized, onesided ? binsOf(length) : length);
}

function backward(g: Subgraph, x: Signal, length: number, onesided: boolean): Signal {
  const sized = eachPart(x, (part) => withLength(g, part, length));
  if (!onesided) return inverseFourier(g, sized);
  // The missing half mirrors the given one, so each bin that has a mirror image counts twice in the real part.
  const counts = tabulate(g, [length], x.re.dtype, (_, k) =>
    k === 0 || 2 * k === length ? 1 : 2 * k < length ? 2 : 0,
  );
  const weighted = eachPart(sized, (part) => g.mul(part, counts));
  return { re: inverseFourier(g, weighted).re };
}

const direction = { inverse: flag(false), onesided: flag(false) };

function dft(
  g: Subgraph,
  [x, givenLength]: readonly Value[],
  { axis, inverse, onesided }: { axis: number; inverse: boolean; onesided: boolean },
): Value {
  const signal = toSignal(g, x);
  const at = axisOf(axis, x.shape.length);
  const last = x.shape.length - 2;
  if (at > last) invalid('the last axis holds the real and imaginary parts, and cannot be transformed.');
  const natural = inverse && onesided ? 2 * (x.shape[at] - 1) : x.shape[at];
  const length = givenLength ? integerOf(g, givenLength, 'dft_length', 1) : natural;
  if (length < 1) invalid(`axis ${at} of ${showList(x.shape)} is too short to transform.`);
  const order = range(last + 1).map((i) => (i === at ? last : i === last ? at : i));
  const swapped = (y: Signal): Signal => eachPart(y, (part) => g.transpose(part, order));
  return fromSignal(g, swapped((inverse ? backward : forward)(g, swapped(signal), length, onesided)), x.dtype);
}

export const DFT = [
  form({
    since: 17,
    inputs: [1, 2],
    shapeInputs: [1],
    attributes: { ...direction, axis: optional(int, 1) },
    lower: dft,
  }),
  form({
    since: 20,
    inputs: [1, 3],
    shapeInputs: [1, 2],
    attributes: direction,
    lower: (g, inputs, attributes) =>
      dft(g, inputs, { ...attributes, axis: inputs[2] ? integerOf(g, inputs[2], 'axis') : -2 }),
  }),
];

/** Turns [batch, samples] into [batch, frames, length]. It copies whole steps, so that the indices are few. */
function framesOf(g: Subgraph, x: Value, length: number, givenStep: number): Value {
  const [batch, samples] = x.shape;
  const step = Math.min(givenStep, samples);
  const frames = Math.floor((samples - length) / step) + 1;
  const span = Math.ceil(length / step);
  const rows = frames + span - 1;
  const steps = g.reshape(withLength(g, x, rows * step), [batch, rows, step]);
  const indices = tabulate(g, [frames, span], 'i32', (frame, i) => frame + i);
  return withLength(g, g.reshape(g.gather(steps, indices, 1), [batch, frames, span * step]), length);
}

export const STFT = form({
  since: 17,
  inputs: [2, 4],
  shapeInputs: [1, 3],
  attributes: { onesided: flag(true) },
  lower(g, [x, givenStep, window, givenLength], { onesided }) {
    // PyTorch exports a real signal without its last axis.
    const signal = toSignal(g, x.shape.length === 2 ? g.reshape(x, [...x.shape, 1]) : x);
    if (signal.re.shape.length !== 2) invalid(`the signal must be [batch, samples, 1 or 2], not ${showList(x.shape)}.`);
    const step = integerOf(g, givenStep, 'frame_step', 1);
    const length = givenLength ? integerOf(g, givenLength, 'frame_length', 1) : (window?.shape[0] ?? x.shape[1]);
    if (window && String(window.shape) !== String(length)) {
      invalid(`the window is ${showList(window.shape)}, and a frame has ${length} samples.`);
    }
    if (length < 1 || length > x.shape[1]) invalid(`a frame of ${length} does not fit in ${x.shape[1]} samples.`);
    const frames = eachPart(signal, (part) => {
      const plain = framesOf(g, part, length, step);
      return window ? g.mul(plain, g.convert(window, part.dtype)) : plain;
    });
    return fromSignal(g, forward(g, frames, length, onesided), x.dtype);
  },
});
