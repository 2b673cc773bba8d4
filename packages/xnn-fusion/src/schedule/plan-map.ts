// Plans a map kernel: picks the axis that runs along a vector's lanes, orders the other loops, and cuts them into
// items.
import { bytesOf, HeddleError } from '@heddle/types';
import { ceilDiv, type Dim, type Dims, growingWith, isSize, nominalOf, productOf, times } from '../graph/dim.js';
import { familyOf } from '../graph/dtype.js';
import { axesOf, type Axis, mergeAxes } from '../graph/layout.js';
import type { Node } from '../graph/node.js';
import { isAtLeast } from '../graph/scope.js';
import { showShape } from '../graph/shape.js';
import type { Machine } from '../ir/instructions.js';
import { staysInRegisters } from '../kernels/map-kernel.js';
import type { MapPlan } from '../kernels/plans.js';
import { type BoundExpression, byteStrides, costOfTerms } from './expression.js';
import { planPhases } from './phases.js';
import type { Step } from './steps.js';

/** Vector instructions in one item: enough to hide its set-up, and few enough to share out evenly. */
const ITEM_WORK = 1024;
/** An axis of at least this size counts as long: it fills vectors well. */
const LONG_AXIS = 8;
/** Kernels count with signed 32-bit numbers. */
const MOST_REDUCED = 2 ** 31 - 1;

/**
 * About how many instructions one element takes if vectors run along `axis`, with `count` of their lanes in use. An
 * operand that is not dense along that axis must be gathered or scattered, which costs much more.
 */
function costAlong(axis: Axis, count: number, { views, terms, stores }: BoundExpression, lanes: number): number {
  let cost = costOfTerms(terms) + 2;
  axis.strides.forEach((stride, operand) => {
    if (lanes === 1) return void (cost += Number(stride !== 0 && stride !== bytesOf(views[operand].dtype)) / 2);
    if (stride === 0 || stride === bytesOf(views[operand].dtype)) return;
    cost += stores.some((store) => store.operand === operand) ? 4 * count : 3 * lanes;
  });
  for (const term of terms) if (term.kind === 'lookUp' && axis.strides[term.indices] !== 0) cost += 3 * lanes;
  return cost / count;
}

const lanesInUse = (size: number, lanes: number): number => size / Math.ceil(size / lanes);

/** The last of the axes that cost least. */
const cheapest = (axes: readonly Axis[], costOf: (axis: Axis) => number): Axis =>
  axes.reduce((best, next) => (costOf(next) <= costOf(best) ? next : best));

/**
 * Picks the vector axis of a kernel with a float sum or product. That axis decides the order of the terms, and so the
 * rounding, which must be the same whether a size is fixed or a symbol. So the choice depends only on whether each axis
 * is long. That question adds a guard, so it is asked only if its answer could change the choice.
 */
function chooseForSums(axes: readonly Axis[], expression: BoundExpression, lanes: number): Axis {
  const costIf = (axis: Axis, isLong: boolean): number =>
    costAlong(axis, isLong ? lanes : Math.min(lanes, LONG_AXIS) / 2, expression, lanes);
  const assuming = (axis: Axis, isLong: boolean): number =>
    costIf(axis, isSize(axis.size) ? isLong : axis.size >= LONG_AXIS);
  const winsAlways = (axis: Axis): boolean => cheapest(axes, (each) => assuming(each, each !== axis)) === axis;
  return axes.find(winsAlways) ?? cheapest(axes, (axis) => costIf(axis, isAtLeast(axis.size, LONG_AXIS)));
}

/** Cuts the kept axes into items of about `ITEM_WORK`. `work` is that of one position of the innermost axis. */
function chooseItems(sizes: Dims, work: number): Pick<MapPlan, 'split' | 'strip'> {
  let split = sizes.length - 1;
  for (let size = sizes[split]; split > 0 && !isSize(size) && work * size <= ITEM_WORK; size = sizes[--split])
    work *= size;
  const [size, most] = [sizes[split], Math.ceil(ITEM_WORK / work)];
  return { split, strip: isSize(size) ? most : Math.ceil(size / Math.ceil(size / most)) };
}

/** Plans elementwise work over `shape`, with reductions over `reducedAxes`. */
export function planMap(
  expression: BoundExpression,
  shape: Dims,
  reducedAxes: readonly number[],
  nodes: readonly Node[],
  { lanes }: Machine,
): Step {
  const { views } = expression;
  const all = axesOf(
    shape,
    views.map((view) => byteStrides(view, shape.length)),
  );
  const kept = mergeAxes(all.filter((_, axis) => !reducedAxes.includes(axis)));
  const reduced = mergeAxes(all.filter((_, axis) => reducedAxes.includes(axis)));
  const unitAxis = { size: 1, strides: views.map(() => 0) };
  const moving = views.map(
    (_, operand) => reducedAxes.length === 0 || reduced.some(({ strides }) => strides[operand] !== 0),
  );

  if (!reduced.every(({ size }) => isAtLeast(MOST_REDUCED, size))) {
    throw new HeddleError(
      'RESOURCE_EXHAUSTED',
      `A reduction of ${showShape(shape)} is past the limit of ${MOST_REDUCED} terms.`,
    );
  }

  const axes = kept.length + reduced.length > 0 ? [...kept, ...reduced] : [unitAxis];
  const costOf = (axis: Axis): number => costAlong(axis, lanesInUse(nominalOf(axis.size), lanes), expression, lanes);
  const isSum = expression.terms.some(
    (term) =>
      term.kind === 'reduce' && familyOf(term.dtype) === 'float' && (term.fn === 'sum' || term.fn === 'product'),
  );
  const vector = isSum ? chooseForSums(axes, expression, lanes) : cheapest(axes, costOf);
  const reducesVector = reduced.includes(vector);
  const others = (axes: readonly Axis[]): Axis[] => axes.filter((axis) => axis !== vector);
  const cost = costOfTerms(expression.terms);
  // Reductions need several totals to hide the adder's latency; cheap loops need several vectors to hide their own cost.
  const unroll = reduced.length > 0 || cost <= 8 ? 4 : 1;
  const loops = {
    kept: reducesVector && kept.length === 0 ? [unitAxis] : others(kept),
    reduced: others(reduced),
    vector,
    reducesVector,
    unroll,
  };

  const operands = views.map((view) => view.dtype);
  const stepsWith = (sizeOf: (size: Dim) => Dim): Dims => [
    ...loops.kept.map(({ size }) => sizeOf(size)),
    ...(reducesVector ? [] : [ceilDiv(sizeOf(vector.size), lanes * unroll)]),
  ];
  const sizes = axes.map(({ size }) => size);
  const work = productOf(sizes.map(nominalOf)) * costOf(vector);
  const plan: MapPlan = {
    kind: 'map',
    ...(lanes === 1 && { isScalar: true }),
    operands,
    ...loops,
    ...chooseItems(
      stepsWith((size) => size),
      work / (productOf(stepsWith(nominalOf)) as number),
    ),
    ...(reducedAxes.length > 0
      ? planPhases(expression.terms, expression.stores, {
          operands,
          moves: (operand) => moving[operand],
          keepsValues: staysInRegisters(loops, lanes),
        })
      : {
          terms: expression.terms,
          phases: [{ hoisted: [], reductions: [], stores: expression.stores }],
          maySpill: false,
          stores: [],
        }),
  };
  const arithmetic = expression.terms.filter((term) => 'args' in term).length;
  return {
    work: plan,
    operands: views,
    nodes,
    flops: times(productOf(shape), arithmetic),
    cycles: growingWith(sizes, work * plan.phases.length),
  };
}
