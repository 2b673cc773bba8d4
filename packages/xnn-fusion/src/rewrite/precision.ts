// Works out how much each node's last bits matter, so that an optimisation that changes rounding can stay away.
//
// A *demand* starts at a node that would make such a change visible, and propagates back toward the inputs. Every op
// passes it on, unless this file makes an exception. So in `floor(concatenate(x / 7, y))` the division must be exact,
// and a new op is safe by default.
import { sizeOf } from '@heddle/types';
import { leastOf } from '../graph/dim.js';
import { familyOf, isInteger } from '../graph/dtype.js';
import { instancesOf } from '../graph/layers.js';
import { partsOfLoop } from '../graph/loops.js';
import { type MapFn, mapFns } from '../graph/map-fns.js';
import { is, isMap, isView, type Node, sortNodes } from '../graph/node.js';
import { START_LENGTH } from '../graph/ops.js';
import { foldConstant, isLiteral } from '../interpreter/evaluate.js';
import { scalarFn } from '../interpreter/scalar-fns.js';

/** The kinds of demand on a value, as bit flags. */
export const Demand = {
  /** It decides an integer, an index or a comparison, so it is computed as it was written. */
  exact: 1,
  /**
   * It reaches a result through plain arithmetic, so a division must stay one: a caller would see that 21 / 7 is not 3.
   */
  quotient: 2,
  /** It reaches a root, a logarithm or a divisor, which amplify any noise in a value that should have been zero. */
  quiet: 4,
  /** It is squared, as the deviations in a variance are. This flag is not propagated further. */
  squared: 8,
} as const;

const TRAVELLING = Demand.exact | Demand.quotient | Demand.quiet;

/**
 * The demands that a function does not pass on. These four are approximations anyway, and the first two never give 0.
 */
const excusedMaps: Partial<Record<MapFn, number>> = {
  exp: Demand.quotient | Demand.quiet,
  sigmoid: Demand.quotient | Demand.quiet,
  tanh: Demand.quotient,
  erf: Demand.quotient,
};

/** A root's operand that stays above this does not amplify noise much. The noise is about 1e-6 of the largest value. */
const LEAST_SAFE_RADICAND = 1e-7;
/** The same for a divisor, or the operand of a logarithm. */
const LEAST_SAFE_DIVISOR = 3e-4;
/** How many ops to look through for a bound. A normalisation's divisor takes five. */
const BOUND_DEPTH = 8;

/** A number that no element of `x` is below. It is negative infinity unless `x` is plainly not negative. */
function lowerBound(x: Node, depth = BOUND_DEPTH): number {
  if (x.isConstant) return isLiteral(x) && x.dtype === 'f32' ? Number(foldConstant(x)[0]) : -Infinity;
  if (is(x, 'sizes')) return Math.min(...x.op.values.map(leastOf));
  if (depth === 0) return -Infinity;
  if (!isView(x) && !is(x, 'reduce') && !is(x, 'pool') && !is(x, 'map')) return -Infinity;
  const [a, b] = x.inputs.map((input) => lowerBound(input, depth - 1));
  if (is(x, 'reduce') || is(x, 'pool')) return x.op.fn !== 'product' && a >= 0 ? 0 : -Infinity;
  if (!is(x, 'map')) return a;
  switch (x.op.fn) {
    case 'abs':
    case 'exp':
    case 'sigmoid':
      return 0;
    case 'sqrt':
      return Math.sqrt(Math.max(a, 0));
    case 'add':
      return a + b;
    case 'max':
      return Math.max(a, b);
    case 'mul':
    case 'div':
      return (a >= 0 && b >= 0) || x.inputs[0] === x.inputs[1] ? 0 : -Infinity;
    default:
      return -Infinity;
  }
}

function blowsUpNoise(node: Node): boolean {
  const [x, y] = node.inputs;
  if (isMap(node, 'sqrt')) return !(lowerBound(x) >= LEAST_SAFE_RADICAND);
  if (isMap(node, 'log')) return !(lowerBound(x) >= LEAST_SAFE_DIVISOR);
  return isMap(node, 'div') && !y.isConstant && !(lowerBound(y) >= LEAST_SAFE_DIVISOR);
}

/** Whether a change in the last bit of an input can change the node's result by a whole step, as for a rounding. */
function isDiscontinuous(node: Node): boolean {
  if (isMap(node, 'convert')) return familyOf(node.dtype) !== 'float' && familyOf(node.dtype) !== 'half';
  return is(node, 'map')
    ? mapFns[node.op.fn].isDiscontinuous === true
    : ['topIndices', 'suppress', 'trees'].includes(node.op.kind);
}

const trained = new WeakMap<Node, boolean>();

/**
 * Whether weights have both signs and long fractions, as trained ones do. Sums of their products are rounded in an order
 * that nobody promises, and are never exactly zero but by chance. A filter that was designed, such as a blur or
 * an edge detector, often has exact results, which must be kept.
 */
function looksTrained(weights: Node): boolean {
  const leaf = sortNodes([weights], () => false)
    .filter((node) => is(node, 'constant'))
    .reduce((a, b) => (sizeOf(b.shape) > sizeOf(a.shape) ? b : a));
  return !isInteger(leaf.dtype) && instancesOf(leaf).every((each) => holdsTrained(each as Node<'constant'>));
}

function holdsTrained(leaf: Node<'constant'>): boolean {
  if (!trained.has(leaf)) {
    const toNumber = scalarFn('convert', leaf.dtype, 'f64');
    const sample = [...(leaf.op.source.start ?? foldConstant(leaf).subarray(0, START_LENGTH))].map(
      (x) => toNumber(x, 0, 0) as number,
    );
    const isLong = (x: number): boolean => !Number.isInteger(x * 4096);
    trained.set(leaf, sample.some((x) => x > 0 && isLong(x)) && sample.some((x) => x < 0 && isLong(x)));
  }
  return trained.get(leaf) as boolean;
}

const isTrainedProduct = (node: Node): boolean =>
  (is(node, 'dot') || is(node, 'convolution')) && node.inputs.some((x) => x.isConstant && looksTrained(x));

/** Whether `x` is a product with trained weights, scaled or shifted by constants, and so has no exact value to keep. */
export function isTrainedLayer(x: Node): boolean {
  while ((isMap(x, 'add') || isMap(x, 'mul')) && x.inputs[1].isConstant) [x] = x.inputs;
  return isTrainedProduct(x);
}

/** The demands on a node's inputs, given those on the node. */
function handOn(node: Node, demands: number, wanted: number): number {
  if (is(node, 'attention')) return demands & ~Demand.quotient;
  if (is(node, 'dot') || is(node, 'convolution')) {
    const rest = demands & ~Demand.quotient;
    return rest && isTrainedProduct(node) ? 0 : rest;
  }
  if (isDiscontinuous(node)) return TRAVELLING & wanted;
  const kept = is(node, 'map') ? demands & ~(excusedMaps[node.op.fn] ?? 0) : demands;
  if (isMap(node, 'mul') && node.inputs[0] === node.inputs[1]) return kept | (Demand.squared & wanted);
  return wanted & Demand.quiet && blowsUpNoise(node) ? kept | Demand.quiet : kept;
}

/**
 * The demands on each node that has any.
 * @param nodes A graph, inputs first.
 * @param areResultsExact Whether the results count as deciding an integer.
 * @param wanted The flags to work out.
 */
export function findDemands(
  nodes: readonly Node[],
  results: readonly Node[],
  areResultsExact: boolean,
  wanted: number,
): Map<Node, number> {
  const demands = new Map(results.map((result) => [result, (areResultsExact ? TRAVELLING : Demand.quotient) & wanted]));
  const demandsOn = (node: Node): number => (demands.get(node) ?? 0) & TRAVELLING;
  const loops = nodes.filter((node) => is(node, 'loop'));
  for (let hasConverged = false; !hasConverged;) {
    for (let i = nodes.length - 1; i >= 0; i--) {
      const node = nodes[i];
      const handed = node.isConstant ? 0 : handOn(node, demandsOn(node), wanted);
      if (handed) for (const input of node.inputs) demands.set(input, (demands.get(input) ?? 0) | handed);
    }
    // A state comes from the trip before, so a demand on it is one on the whole loop. This repeats until nothing
    // changes.
    hasConverged = true;
    for (const loop of loops) {
      const all = partsOfLoop(loop).states.reduce((sum, state) => sum | demandsOn(state), demandsOn(loop));
      hasConverged &&= all === demandsOn(loop);
      demands.set(loop, all);
    }
  }
  return demands;
}
