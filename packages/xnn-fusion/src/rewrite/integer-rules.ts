// The last pass, which gives products of 8-bit values the operands that the target's instructions take. Afterwards such
// a dot or convolution has constant 8-bit weights, from which the packer takes 128 if they are u8, and a left side that
// is narrower than its result:
//
//   with VNNI      u8, and perhaps its zero point as a third input; a convolution then has no padding of its own
//   with sdot      the same, in i8
//   small weights  u8 on any x86, by i8 weights
//   otherwise      i16, which has had its zero point taken off
//   depthwise      i8 or u8 with its zero point, by i16 weights
//   blocks         i8 in whole blocks, by a `dequantize`, with each block's scale and offset as two more inputs
import { sameList } from '@heddle/types';
import { asBlocks, packedBlockOf } from '../graph/affine.js';
import { isSize, productOf, times } from '../graph/dim.js';
import { rangeOf } from '../graph/dtype.js';
import { is, isMap, makeNode, type Node } from '../graph/node.js';
import { broadcast, convert, map, padAxis, reduce, reshape, scalar } from '../graph/primitives.js';
import { decide, isAtLeast } from '../graph/scope.js';
import { foldConstant, isEvery } from '../interpreter/evaluate.js';
import type { Machine } from '../ir/instructions.js';
import { hasVnni } from '../kernels/formats.js';
import { overhang } from './lowering-rules.js';
import { type Context, rule, type Rule } from './pass.js';
import { asCentred, type Centred, depthOf } from './quantized-rules.js';
import { areSmall, SMALL_REACH } from './small-weights.js';

const isZero = (x: Node): boolean => x.isConstant && isEvery(x, (value) => value === 0);
const withZero = (inputs: readonly Node[], zero: Node): Node[] => (isZero(zero) ? [...inputs] : [...inputs, zero]);

/** The largest magnitude that an element can have once its zero point has been taken off. */
function reachOf(x: Centred | undefined): number {
  if (!x?.zero.isConstant || x.zero.layerTrip) return 255;
  const [low, high] = rangeOf(x.source.dtype).map(Number);
  return (foldConstant(x.zero) as Int8Array).reduce((most, zero) => Math.max(most, high - zero, zero - low), 0);
}

/** Adds 128 to i8 or takes it from u8, if the other type is wanted. */
const recentre = (x: Node, to: 'i8' | 'u8'): Node =>
  x.dtype === to ? x : convert(map('xor', [x, scalar(to === 'u8' ? -128 : 128, x.dtype)]), to);

/**
 * Makes a convolution's padding explicit, filled with the zero point. A kernel's own padding skips taps, which is right
 * only if the zero point is 0.
 */
function padWithZero(node: Node<'convolution'>, x: Node, weights: Node, zero: Node): Node {
  const padded = node.op.window.reduceRight((part, axis, i) => {
    const reach = overhang(axis, x.dims[i + 1], node.dims[i + 1]);
    // The padding at the end may depend on a changing size's remainder. Its usual upper bound then serves all sizes,
    // unguarded.
    const usual = (axis.size - 1) * axis.dilation;
    const after = isSize(reach) && isAtLeast(usual, reach) ? usual : Math.max(decide(reach), 0);
    return padAxis(part, i + 1, axis.before, after, zero);
  }, x);
  const [down, across] = node.op.window.map((axis) => ({ ...axis, before: 0 }));
  return makeNode({ ...node.op, window: [down, across] }, [padded, weights, zero], 'i32', node.dims);
}

/**
 * Broadcasts `x` to its reader's shape, so that work on it fuses with the reader. At its own shape it would be a
 * separate step.
 */
const spread = (x: Node, reader: Node): Node => (x.isConstant ? x : broadcast(x, reader.dims));

function multiplyBytes(node: Node, x: Centred, weights: Node, input: 'i8' | 'u8' | 'i16'): Node {
  if (input === 'i16') {
    const wide = convert(x.source, 'i16');
    const centred = isZero(x.zero) ? wide : map('sub', [wide, convert(spread(x.zero, wide), 'i16')]);
    return makeNode(node.op, [x.view(centred), weights], 'i32', node.dims);
  }
  const [codes, zero] = [x.view(recentre(x.source, input)), recentre(x.zero, input)];
  if (is(node, 'convolution') && !isZero(zero)) return padWithZero(node, codes, weights, zero);
  return makeNode(node.op, withZero([codes, weights], zero), 'i32', node.dims);
}

/**
 * For each result of a product, the sum of the inputs that go into it. Times the weights' zero point, it corrects the
 * product.
 */
function sumInputs(node: Node, context: Context): Node {
  const [x, filter] = node.inputs;
  if (!is(node, 'convolution')) return reduce('sum', x, [x.dims.length - 1]);
  const { groups } = node.op;
  const ones = convert(broadcast(scalar(1, 'i8'), filter.dims.with(3, groups)), 'i32');
  const sums = context.rewrite(makeNode(node.op, [x, ones], 'i32', node.dims.with(3, groups)));
  return groups === 1
    ? sums
    : reshape(broadcast(reshape(sums, [...sums.dims, 1]), [...sums.dims, filter.shape[3] / groups]), node.dims);
}

/**
 * Quantises `x` to i8 in blocks along its last axis. It gives the codes, each block's scale, and each block's offset:
 * `-zero` times the sum of the values that its codes stand for.
 */
function quantizeBlocks(x: Node, block: number, zero: number): Node[] {
  const axis = x.dims.length - 1;
  const blocks = Math.ceil(x.shape[axis] / block);
  const padded = padAxis(x, axis, 0, blocks * block - x.shape[axis]);
  const cut = reshape(padded, [...x.dims.slice(0, -1), blocks, block]);
  const largest = reduce('max', map('abs', [cut]), [axis + 1]);
  const codes = map('quantize', [map('mul', [cut, map('div', [scalar(127, 'f32'), largest])]), scalar(0, 'i8')]);
  const scale = map('mul', [largest, scalar(1 / 127, 'f32')]);
  const sum = convert(reduce('sum', convert(codes, 'i32'), [axis + 1]), 'f32');
  const offset = map('mul', [map('mul', [sum, scalar(-zero, 'f32')]), scale]);
  return [reshape(codes, padded.dims), ...[scale, offset].map((each) => reshape(each, x.dims.with(axis, blocks)))];
}

/** The sum of a longer block may be too large to be exact as a float. */
const LONGEST_BLOCK = 256;

export const integerRules = (machine: Machine): readonly Rule[] => [
  // dot(x - a, w - b) -> dot of bytes - b * sum(x - a), or the same in f32 where that is exact and w is no constant
  rule('product of bytes', ['dot', 'convolution'], (node, context) => {
    const [left, right] = node.inputs;
    if (node.dtype !== 'i32' || left.dtype !== 'i32' || depthOf(node) === 0) return undefined;
    const [x, w] = node.inputs.map(asCentred).map((each) => (each?.scale ? undefined : each));
    if (!x || !w || !right.isConstant || x.zero.dims.length > 0) {
      const isExact = x && w && isAtLeast(2 ** 24, times(depthOf(node), reachOf(x) * reachOf(w)));
      return isExact
        ? convert(
            makeNode(
              node.op,
              node.inputs.map((each) => convert(each, 'f32')),
              'f32',
              node.dims,
            ),
            'i32',
          )
        : undefined;
    }
    if (is(node, 'convolution') && node.op.groups > 1 && right.dims[2] === 1) {
      return makeNode(node.op, withZero([x.view(x.source), convert(right, 'i16')], x.zero), 'i32', node.dims);
    }
    const isSmall = machine.hasMaddBytes && !machine.hasDots && areSmall(w.source);
    const origin = w.source.dtype === 'i8' ? 0 : isSmall ? SMALL_REACH : 128;
    const codes = origin === SMALL_REACH ? convert(map('sub', [w.source, scalar(origin, 'u8')]), 'i8') : w.source;
    const input = hasVnni(machine) || isSmall ? 'u8' : machine.hasDots ? 'i8' : 'i16';
    const product = multiplyBytes(node, x, w.view(codes), input);
    const shift = map('sub', [scalar(origin, 'i32'), convert(w.zero, 'i32')]);
    // The correction is the first operand, so that it is scheduled before the product, and the addition can be the
    // product's epilogue.
    return isZero(shift) ? product : map('add', [map('mul', [sumInputs(node, context), shift]), product]);
  }),

  // (s * t) * convert(product) -> (spread(s) * t) * convert(product), for an s of the run and a t for each column
  rule('scale in the epilogue', ['map'], (node, context) => {
    const at = node.op.fn === 'mul' ? node.inputs.findIndex((x) => isMap(x, 'mul') && !x.isConstant) : -1;
    const [scale, other] = [node.inputs[at], node.inputs[1 - at]];
    if (!scale || !isMap(other, 'convert') || other.inputs[0].dtype !== 'i32' || context.isShared(scale))
      return undefined;
    const [s, t] = scale.inputs[0].isConstant ? scale.inputs.toReversed() : scale.inputs;
    const suits =
      productOf(s.dims) === 1 && t.isConstant && productOf(t.dims) !== 1 && !sameList(scale.dims, node.dims);
    return suits ? map('mul', node.inputs.with(at, map('mul', [spread(s, node), t]))) : undefined;
  }),

  // dot(x, dequantize(codes)) -> dot of x's own blocks of bytes, where the caller allows that
  rule('product of blocks', ['dot'], ({ op, inputs: [x, weights], dims }) => {
    const blocks = op.mayQuantize && x.dtype === 'f32' && weights.isConstant ? asBlocks(weights) : undefined;
    if (!blocks || blocks.op.levels) return undefined;
    // Codes are unsigned, so only VNNI takes those of 8 bits.
    if (!(blocks.op.bits === 8 ? hasVnni(machine) : machine.hasMaddBytes || machine.hasDots)) return undefined;
    const block = packedBlockOf(blocks);
    if (block > LONGEST_BLOCK) return undefined;
    const [codes, ...factors] = quantizeBlocks(x, block, blocks.inputs.length > 2 ? 1 : blocks.op.zero);
    return makeNode(op, [codes, weights, ...factors], 'f32', dims);
  }),
];
