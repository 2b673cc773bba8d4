import { bytesOf, type DataType, sizeOf } from '@heddle/types';
import { dim, type Dims, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { dtypeOf, elementsFor, elementTypes, isFloat, nameOfElements, typeNameOf } from '../../element-types.js';
import { invalid, showList } from '../../errors.js';
import { flag, fourBitInputs, int, optional } from '../attributes.js';
import { form, type Parsed } from '../operator.js';
import { dequantizeAlong } from '../support/quantization-blocks.js';
import {
  byColumn,
  byRow,
  centre,
  multiply,
  perTensor,
  quantize,
  quantizeByRange,
  type Quantized,
  requantize,
} from '../support/quantized.js';
import { axisOf, padRank, range, spatialAxes } from '../support/shapes.js';
import { channelsLast, convolutionAttributes, kernelSizes, resolveWindow } from '../support/window.js';

const granularity = { axis: optional(int, 1), block_size: optional(int, 0) };

/** The type that an attribute asks for, where 0 leaves it to the inputs. */
const requested = (code: number): DataType | undefined => (code === 0 ? undefined : dtypeOf(code));

/** The values of a type of 4 bits, by the type that stands in for it. */
const fourBitRange = (dtype: DataType): [number, number] => (dtype === 'u8' ? [0, 15] : [-8, 7]);

/** Checks a scale or zero point that is for an axis of `shape`, or for blocks of one, and gives that axis. */
function axisFor(parameter: Value, shape: Dims, attributes: Parsed<typeof granularity>): number {
  const [axis, block] = [axisOf(attributes.axis, shape.length), attributes.block_size];
  const expected = block === 0 ? [shape[axis]] : shape.with(axis, dim.ceilDiv(shape[axis], block));
  if (dim.equalLists(parameter.dims, expected)) return axis;
  return invalid(
    `a scale or zero point for ${showList(shape)} must be ${showList(expected)}, not ${showList(parameter.shape)}.`,
  );
}

/** Makes a scale or zero point broadcast against `shape`, whether it is for the tensor, an axis or blocks of one. */
function spread(g: Subgraph, parameter: Value, shape: Dims, attributes: Parsed<typeof granularity>): Value {
  const block = attributes.block_size;
  if (block < 0) invalid(`block_size cannot be ${block}.`);
  if (dim.product(parameter.dims) === 1) return g.reshape(parameter, []);
  const axis = axisFor(parameter, shape, attributes);
  if (block === 0) return padRank(g, parameter, shape.length - axis);
  const blocks = Int32Array.from(range(dim.toNumber(shape[axis])), (i) => Math.floor(i / block));
  return g.gather(parameter, g.constant(blocks), axis);
}

const quantizeAttributes = {
  ...granularity,
  // `saturate` concerns only 8-bit floats: integers always saturate.
  saturate: flag(true),
  output_dtype: optional(int, 0),
  precision: optional(int, 0),
  fourBitInputs,
};

const givesFourBits = ({ output_dtype, fourBitInputs }: Parsed<typeof quantizeAttributes>): boolean =>
  (output_dtype === 0 ? fourBitInputs[2] : /int4/.test(typeNameOf(output_dtype))) === true;

export const QuantizeLinear = form({
  since: 10,
  inputs: [2, 3],
  attributes: quantizeAttributes,
  givesFourBits,
  lower(g, [x, scale, zero], attributes) {
    const given = zero && { dtype: zero.dtype, hasFourBits: attributes.fourBitInputs[2] };
    const elements = attributes.output_dtype === 0 ? (given ?? { dtype: 'u8' }) : elementsFor(attributes.output_dtype);
    if (given && nameOfElements(given) !== nameOfElements(elements)) {
      invalid(`output_dtype is ${nameOfElements(elements)}, and the zero point is ${nameOfElements(given)}.`);
    }
    const precision = requested(attributes.precision) ?? (isFloat(scale.dtype) ? scale.dtype : 'f32');
    const steps = g.div(g.convert(x, precision), spread(g, g.convert(scale, precision), x.dims, attributes));
    const y = quantize(g, steps, zero && spread(g, zero, x.dims, attributes), elements.dtype);
    return elements.hasFourBits ? g.clamp(y, ...fourBitRange(y.dtype)) : y;
  },
});

/** Stored weights in blocks, in the form that products and look-ups take as it is. A 4-bit row or column is one block. */
function asBlocks(
  g: Subgraph,
  [x, scale, zero]: readonly Value[],
  attributes: Parsed<typeof granularity>,
  bits: number,
): Value | undefined {
  const parameters = zero ? [scale, zero] : [scale];
  if (bytesOf(x.dtype) !== 1 || x.dims.length !== 2 || (zero && zero.dtype !== x.dtype)) return undefined;
  if (![x, ...parameters].every(g.isConstant) || parameters.some(({ shape }) => sizeOf(shape) <= 1)) return undefined;
  const [axis] = parameters.map((parameter) => axisFor(parameter, x.dims, attributes));
  if (attributes.block_size > 0)
    return dequantizeAlong(g, axis, [x, scale, zero], { bits, block: attributes.block_size });
  const [scales, zeros] = parameters.map((parameter) => g.reshape(parameter, x.shape.with(1 - axis, 1)));
  return bits === 4 ? dequantizeAlong(g, 1 - axis, [x, scales, zeros], { bits }) : undefined;
}

export const DequantizeLinear = form({
  since: 10,
  inputs: [2, 3],
  attributes: { ...granularity, output_dtype: optional(int, 0), fourBitInputs },
  givesFourBits: () => false,
  lower(g, [x, scale, zero], attributes) {
    if (isFloat(x.dtype)) invalid(`the input must hold integers, not ${elementTypes[x.dtype].name}.`);
    if (attributes.block_size < 0) invalid(`block_size cannot be ${attributes.block_size}.`);
    const y =
      asBlocks(g, [x, scale, zero], attributes, attributes.fourBitInputs[0] ? 4 : 8) ??
      g.mul(
        centre(g, { value: x, zero: zero && spread(g, zero, x.dims, attributes) }, 'f32'),
        spread(g, g.convert(scale, 'f32'), x.dims, attributes),
      );
    return g.convert(y, requested(attributes.output_dtype) ?? scale.dtype);
  },
});

export const DynamicQuantizeLinear = form({
  since: 11,
  inputs: 1,
  outputs: 3,
  lower: (g, [x]) => quantizeByRange(g, x),
});

export const MatMulInteger = form({
  since: 10,
  inputs: [2, 4],
  lower: (g, [a, b, aZero, bZero]) => multiply(g, a, b, aZero, bZero),
});

export const QLinearMatMul = form({
  since: 10,
  inputs: 8,
  lower(g, [a, aScale, aZero, b, bScale, bZero, yScale, yZero]) {
    const scales = [byRow(g, aScale), byColumn(g, bScale), byRow(g, yScale)] as const;
    return requantize(g, multiply(g, a, b, aZero, bZero), scales, byRow(g, yZero));
  },
});

/** A parameter of a filter, which is one for all output channels or one for each. */
const byChannel = (g: Subgraph, parameter: Value, filter: Value): Value =>
  spread(g, parameter, filter.shape.slice(0, 1), { axis: 0, block_size: 0 });

/**
 * Convolves the centred values, so padding stands for the input's zero point.
 * @param finish Takes the i32 sums, with channels last.
 */
function convolve(
  g: Subgraph,
  x: Quantized,
  { value: weights, zero }: Quantized,
  attributes: Parsed<typeof convolutionAttributes>,
  finish = (sums: Value): Value => sums,
): Value {
  const sizes = kernelSizes(weights, attributes.kernel_shape);
  const options = { ...resolveWindow(x.value.dims, sizes, attributes), groups: attributes.group };
  const filter = {
    value: g.transpose(weights, [...spatialAxes(weights.shape), 1, 0]),
    zero: zero && byChannel(g, zero, weights),
  };
  return channelsLast(g, x.value, (value) => {
    const image = { value, zero: x.zero && perTensor(g, x.zero) };
    return finish(g.convolution(centre(g, image, 'i32'), centre(g, filter, 'i32'), options));
  });
}

export const ConvInteger = form({
  since: 10,
  inputs: [2, 4],
  attributes: convolutionAttributes,
  lower: (g, [x, w, xZero, wZero], attributes) =>
    convolve(g, { value: x, zero: xZero }, { value: w, zero: wZero }, attributes),
});

export const QLinearConv = form({
  since: 10,
  inputs: [8, 9],
  attributes: convolutionAttributes,
  lower: (g, [x, xScale, xZero, w, wScale, wZero, yScale, yZero, bias], attributes) =>
    convolve(g, { value: x, zero: xZero }, { value: w, zero: wZero }, attributes, (sums) => {
      const scales = [perTensor(g, xScale), byChannel(g, wScale, w), perTensor(g, yScale)] as const;
      return requantize(g, bias ? g.add(sums, g.reshape(bias, [w.shape[0]])) : sums, scales, perTensor(g, yZero));
    }),
});
