// Operators that draw random numbers, afresh in every run.
import { arrayOf, type DataType, halves, type Shape, sizeOf, type TensorData } from '@heddle/types';
import { elementTypes } from '../../element-types.js';
import { invalid, showList, unimplemented } from '../../errors.js';
import { zeros } from '../../tensor-data.js';
import { type Attribute, elementType, float, int, ints, optional } from '../attributes.js';
import { runTimeForm } from '../operator.js';
import { floatsIn, given } from '../support/host-tensors.js';
import { checkCount } from '../support/tables.js';

/** Gives numbers from 0 up to 1. */
type Source = () => number;

/** Each node has its own sequence, which goes on from run to run, so a seed repeats a whole session. */
const seed: Attribute<Source> = {
  read(written, weights) {
    if (!written) return Math.random;
    let [state] = new Int32Array(Float32Array.of(float.read(written, weights)).buffer);
    // A counter, scrambled by MurmurHash3's finaliser. With 24 bits, no draw rounds up to 1 in float32.
    return () => {
      let bits = (state = (state + 0x9e3779b9) | 0);
      bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
      bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
      return ((bits ^ (bits >>> 16)) >>> 8) / 2 ** 24;
    };
  },
};

function checkFloat(dtype: DataType): void {
  if (dtype !== 'f32' && dtype !== 'f64') unimplemented(`${elementTypes[dtype].name} is not supported.`);
}

function draw(dtype: DataType, shape: Shape, next: () => number): TensorData {
  checkFloat(dtype);
  if (shape.some((size) => size < 0)) invalid(`the shape ${showList(shape)} has a negative size.`);
  const data = new (arrayOf(dtype))(checkCount(sizeOf(shape)));
  for (let i = 0; i < data.length; i++) data[i] = next();
  return { dtype, shape, data };
}

/** By Box and Muller's transform. */
const normal = (next: Source, mean: number, scale: number) => (): number =>
  mean + scale * Math.sqrt(-2 * Math.log(1 - next())) * Math.cos(2 * Math.PI * next());

const normalAttributes = { mean: optional(float, 0), scale: optional(float, 1), seed };
const resultAttributes = { dtype: optional<DataType>(elementType, 'f32'), shape: ints };

export const RandomNormal = runTimeForm({
  since: 1,
  inputs: 0,
  attributes: { ...normalAttributes, ...resultAttributes },
  compute: (_, { dtype, shape, seed, mean, scale }) => draw(dtype, shape, normal(seed, mean, scale)),
});

export const RandomNormalLike = runTimeForm({
  since: 1,
  inputs: 1,
  attributes: { ...normalAttributes, dtype: optional(elementType) },
  compute(inputs, { dtype, seed, mean, scale }) {
    const like = given(inputs)[0];
    return draw(dtype ?? like.dtype, like.shape, normal(seed, mean, scale));
  },
});

const uniform = (next: Source, low: number, high: number) => (): number => low + (high - low) * next();
const uniformAttributes = { low: optional(float, 0), high: optional(float, 1), seed };

export const RandomUniform = runTimeForm({
  since: 1,
  inputs: 0,
  attributes: { ...uniformAttributes, ...resultAttributes },
  compute: (_, { dtype, shape, seed, low, high }) => draw(dtype, shape, uniform(seed, low, high)),
});

export const RandomUniformLike = runTimeForm({
  since: 1,
  inputs: 1,
  attributes: { ...uniformAttributes, dtype: optional(elementType) },
  compute(inputs, { dtype, seed, low, high }) {
    const like = given(inputs)[0];
    return draw(dtype ?? like.dtype, like.shape, uniform(seed, low, high));
  },
});

export const Multinomial = runTimeForm({
  since: 7,
  inputs: 1,
  attributes: { dtype: optional<DataType>(elementType, 'i32'), sample_size: optional(int, 1), seed },
  compute(inputs, { dtype, sample_size: samples, seed }) {
    const logits = given(inputs)[0];
    checkFloat(logits.dtype);
    const [batch, classes] = logits.shape;
    if (logits.shape.length !== 2 || classes < 1 || samples < 0) {
      invalid(`cannot draw ${samples} sample(s) from ${showList(logits.shape)}, which must be [batch, classes].`);
    }
    if (dtype !== 'i32' && dtype !== 'i64') invalid(`dtype must be int32 or int64, not ${elementTypes[dtype].name}.`);
    const drawn = new Int32Array(checkCount(batch * samples));
    for (let row = 0; row < batch; row++) {
      const sums = new Float64Array(logits.data.subarray(row * classes, (row + 1) * classes) as Float64Array);
      const largest = sums.reduce((a, b) => Math.max(a, b));
      if (!Number.isFinite(largest)) invalid(`row ${row} has no finite largest log-probability.`);
      let total = 0;
      sums.forEach((logit, i) => (sums[i] = total += Math.exp(logit - largest)));
      for (let i = 0; i < samples; i++) {
        const point = seed() * total;
        drawn[row * samples + i] = sums.findIndex((sum) => sum > point);
      }
    }
    return { dtype, shape: [batch, samples], data: dtype === 'i32' ? drawn : BigInt64Array.from(drawn, BigInt) };
  },
});

export const Bernoulli = runTimeForm({
  since: 15,
  inputs: 1,
  attributes: { dtype: optional(elementType), seed },
  compute(inputs, { dtype, seed }) {
    const [chances] = given(inputs);
    const type = dtype ?? chances.dtype;
    const drawn = zeros(type, chances.shape);
    const one = type === 'f16' || type === 'bf16' ? halves[type].encode(1) : type === 'i64' || type === 'u64' ? 1n : 1;
    floatsIn(chances, 'the input').forEach((chance, i) => seed() < chance && (drawn.data[i] = one));
    return drawn;
  },
});
