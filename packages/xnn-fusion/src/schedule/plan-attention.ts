// Plans the attention kernel (`kernels/attention-kernel.ts`), and the steps that pack its keys and values.
import { type Dim, isSize, plus, productOf, roundUp, times } from '../graph/dim.js';
import { axesOf, type Axis, mergeAxes } from '../graph/layout.js';
import type { Node } from '../graph/node.js';
import { pin } from '../graph/scope.js';
import type { Machine } from '../ir/instructions.js';
import { FROM, KEYS, QUERIES, RESULT, VALUES, workspaceBytes, WORKSPACES } from '../kernels/attention-layout.js';
import { mixedWidth } from '../kernels/attention-products.js';
import { KEY_PANEL_VECTORS } from '../kernels/key-pack-kernel.js';
import type { AttentionPlan, KeyPackPlan, Term } from '../kernels/plans.js';
import { byteStrides, costOfTerms, loadTerm, type PlanContext, readIf } from './expression.js';
import { hasWholeRows, scratchView, type Step, type View, withLayout } from './steps.js';

/** About how many instructions the softmax takes for one vector of scores. */
const SOFTMAX_COST = 28;
/** About how many cycles each query takes, however many keys there are. */
const QUERY_CYCLES = 100;
/** How fast keys and values are read. A single query uses each only once, so this limits its speed. */
const BYTES_PER_CYCLE = 16;

/** The step that packs keys, whose last operand is the result. Keys that several heads share are packed once. */
function packKeys(given: View, node: Node, { lanes }: Machine): Step {
  const rank = given.dims.length;
  const batch = given.dims.slice(0, -2).map((size, axis) => (given.strides[axis] === 0 ? 1 : size));
  const [count, depth] = given.dims.slice(-2);
  const packed = scratchView({ dtype: 'f32', dims: [...batch, roundUp(count, KEY_PANEL_VECTORS * lanes), depth] });
  const operands = [withLayout(given, [...batch, count, depth], given), packed];
  const strides = operands.map((view) => byteStrides(view, rank));
  const work: KeyPackPlan = {
    kind: 'pack-keys',
    batch: mergeAxes(axesOf(batch, strides)),
    keys: count,
    keyStride: strides[0][rank - 2],
    depth: pin(depth),
  };
  return { work, operands, nodes: [node], flops: 0, cycles: productOf(packed.dims) };
}

/**
 * Copies values into panels of a few columns, so that a pass over the keys reads memory in order. The view is of the
 * first panel's columns, and comes with the plan's `valueStride`.
 */
function packValues(node: Node, panel: number, context: PlanContext): [View, Dim] {
  const given = context.read(node);
  const batch = given.dims.slice(0, -2).map((size, axis) => (given.strides[axis] === 0 ? 1 : size));
  const [count, panels] = [given.dims[batch.length], pin(given.dims[batch.length + 1]) / panel];
  const [keyStride, columnStride] = given.strides.slice(-2);
  const packed = scratchView({ dtype: 'f32', dims: [...batch, panels, count, panel] });
  const strides = [...given.strides.slice(0, -2), times(columnStride, panel), keyStride, columnStride];
  context.copy(withLayout(given, packed.dims, { offset: given.offset, strides }), packed, node);
  const layout = { offset: 0, strides: packed.strides.toSpliced(batch.length, 1) };
  return [withLayout(packed, [...batch, count, panel * panels], layout), times(count, 4)];
}

/** The terms that turn the product of a query and a key into a score. The score is the last term. */
function bindScore({ op, inputs }: Node<'attention'>, context: PlanContext, views: View[]): Term[] {
  const operands = inputs.slice(op.isBounded ? 5 : 3);
  const terms: Term[] = [{ kind: 'core' }];
  for (const { fn, operands: count, position } of op.scoreOps) {
    const score = terms.length - 1;
    const others = operands.splice(0, count).map((x) => terms.push(loadTerm(x, context, views)) - 1);
    terms.push({ kind: 'map', fn, from: 'f32', to: 'f32', args: others.toSpliced(position, 0, score) });
  }
  return terms;
}

export function planAttention(
  node: Node<'attention'>,
  context: PlanContext,
  machine: Machine,
  threads: number,
): Step[] {
  const { op, inputs, dims } = node;
  const { lanes, registers } = machine;
  const rank = dims.length;
  const [m, n] = [dims[rank - 2], inputs[1].dims[rank - 2]];
  const [depth, width] = [pin(inputs[0].dims[rank - 1]), pin(dims[rank - 1])];
  const mostRows = Math.min(8, Math.floor((registers - KEY_PANEL_VECTORS - 1) / KEY_PANEL_VECTORS));
  const rows = isSize(m) ? mostRows : Math.min(m, mostRows);

  const [queries, keys] = inputs.slice(0, 2).map((x) => readIf(x, context, hasWholeRows));
  const panel = mixedWidth({ rows, width }, machine);
  const [values, valueStride] =
    rows > 1 && width % panel === 0
      ? packValues(inputs[2], panel, context)
      : [readIf(inputs[2], context, hasWholeRows), 4];
  const packing = rows > 1 ? [packKeys(keys, node, machine)] : [];
  const workspaces = scratchView({
    dtype: 'u8',
    dims: [times(workspaceBytes({ rows, depth, keys: { size: n, strides: [] } }, lanes), threads)],
  });
  const bounds = op.isBounded ? inputs.slice(3, 5).map((x) => context.read(x)) : [];
  const views = [queries, packing[0]?.operands[1] ?? keys, values, context.write(node), workspaces, ...bounds];
  const terms = bindScore(node, context, views);

  const strides = views.map((view, i) => (i === WORKSPACES ? dims.map(() => 0) : byteStrides(view, rank)));
  const along = (size: Dim, rowOperands: readonly number[], extraAxis: number): Axis => ({
    size,
    strides: strides.map((each, i) => (i >= FROM ? each[extraAxis] : rowOperands.includes(i) ? each[rank - 2] : 0)),
  });
  const work: AttentionPlan = {
    kind: 'attention',
    operands: views.map((view) => view.dtype),
    terms,
    score: terms.length - 1,
    isBounded: op.isBounded,
    zeroes: op.zeroes,
    batch: mergeAxes(axesOf(dims.slice(0, -2), strides)),
    queries: along(m, [QUERIES, RESULT], rank - 2),
    keys: along(n, [KEYS, VALUES], rank - 1),
    depth,
    width,
    valueStride,
    rows,
    threads,
  };
  const productCycles = (depth + width) * (rows > 1 ? 0.5 / lanes : 4 / BYTES_PER_CYCLE);
  const keyCycles = productCycles + (SOFTMAX_COST + costOfTerms(terms)) / 2 / lanes;
  const allQueries = productOf(dims.slice(0, -1));
  const flops = productOf([allQueries, n, 2 * (depth + width)]);
  const cycles = times(allQueries, plus(times(n, keyCycles), QUERY_CYCLES));
  return [...packing, { work, operands: views, nodes: [node], flops, cycles }];
}
