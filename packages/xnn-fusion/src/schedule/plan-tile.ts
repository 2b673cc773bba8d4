// Plans a tile kernel. `tile-forms.ts` gives its loops, `tiling.ts` its tile and items, and this file its operands: the
// input, the weights, the form's extras, the workspaces if it stages its weights, the bias, and then the epilogue's
// own.
import { bytesOf } from '@heddle/types';
import { type Dim, isSize, nominalOf, productOf } from '../graph/dim.js';
import { axesOf } from '../graph/layout.js';
import { is, isMap, type Node } from '../graph/node.js';
import type { Machine } from '../ir/instructions.js';
import { costOf } from '../kernels/elementwise.js';
import { decodeCost } from '../kernels/formats.js';
import { stagedLayout } from '../kernels/tile-kernel.js';
import { bindExpression, byteStrides, type PlanContext } from './expression.js';
import type { Group } from './groups.js';
import { denseView, scratchView, type Step, type View } from './steps.js';
import { dotForm, type Form, windowForm } from './tile-forms.js';
import type { Untiled } from './tile-shape.js';
import { chooseTiling } from './tiling.js';

/**
 * Finds the addition of a bias for each column, if nothing else reads the product. The accumulators then start from the
 * bias.
 */
function findBias({ members, outputs, exact }: Group): { sum: Node; bias: Node } | undefined {
  const [core] = members;
  const [sum, ...others] = members.filter((member) => member.inputs.includes(core));
  if (!sum || others.length > 0 || outputs.includes(core) || !isMap(sum, 'add')) return undefined;
  if (is(core, 'pool') || (sum.dtype === 'f32' && exact.includes(sum))) return undefined;
  const bias = sum.inputs[1 - sum.inputs.indexOf(core)];
  return !members.includes(bias) && productOf(bias.dims) === bias.dims.at(-1) ? { sum, bias } : undefined;
}

/** Holds the place of the workspaces among the operands until the tile, and so their size, has been chosen. */
const NO_WORKSPACE: View = denseView({ kind: 'scratch', bytes: 0 }, { dtype: 'u8', dims: [] });

/** Staging pays once the rows, times the instructions that decode a vector of weights, reach this number. */
const STAGED_ROWS = 48;

/**
 * Whether a dot *stages* its narrow weights: widens them to f32 once for each item, and not in every tile. That does
 * not change the results, except that a single row by block-quantised weights, which is never staged, sums in another
 * order.
 */
function stages(node: Node, { weights: { layout }, extras }: Form, machine: Machine): boolean {
  if (!is(node, 'dot') || node.dtype !== 'f32' || extras.length > 0 || node.inputs[1].dims.length > 2) return false;
  const rows = productOf(node.dims.slice(0, -1));
  if (layout.packing.blocks) return rows !== 1;
  return node.inputs[1].dims[0] !== 0 && nominalOf(rows) * decodeCost(layout.packing, machine) >= STAGED_ROWS;
}

/** An epilogue with a function of this many instructions, such as a sigmoid, would be most of a kernel's code. */
const LONG_FUNCTION = 10;

/**
 * The plan's `spillTo`: a dense 32-bit output, if copies of the epilogue would take much code. They do if it is long and
 * the tile has several rows, or if it is more than one operation and a changing number of rows needs several tiles.
 */
function chooseSpill({ terms, stores, operands, columns, rows, input }: Untiled, tileRows: number): number | undefined {
  const isLong = terms.some((term) => term.kind === 'map' && costOf(term.fn) >= LONG_FUNCTION);
  const savesCode =
    isSize(rows.size) || isSize(input.rows)
      ? isLong || terms.filter((term) => 'args' in term).length > 1
      : isLong && tileRows > 1;
  if (!savesCode) return undefined;
  return stores.find(({ operand }) => bytesOf(operands[operand]) === 4 && columns.strides[operand] === 4)?.operand;
}

/** Plans a dot, convolution or pooling, with the elementwise work after it as its epilogue. */
export function planTile(group: Group, context: PlanContext, machine: Machine, threads: number): Step {
  const [node] = group.members;
  const shape = node.dims;
  const form =
    is(node, 'convolution') || is(node, 'pool') ? windowForm(node, context, machine) : dotForm(node, context, machine);
  const biased = findBias(group);
  const isStaged = stages(node, form, machine);
  const given = [
    form.input,
    form.weights.view,
    ...form.extras,
    ...(isStaged ? [NO_WORKSPACE] : []),
    ...(biased ? [context.read(biased.bias)] : []),
  ];
  const { views, terms, stores } = bindExpression(group, context, given, biased?.sum ?? node);

  const untiled: Untiled = {
    kind: 'tile',
    core: form.core,
    dtype: node.dtype as Untiled['dtype'],
    operands: views.map((view) => view.dtype),
    terms,
    stores,
    window: form.window,
    depth: form.depth,
    hasWeights: !is(node, 'pool'),
    weights: form.weights.layout,
    inputZero: form.extras.length === 1 ? 2 : undefined,
    inputScales: form.extras.length === 2 ? 2 : undefined,
    staging: isStaged ? { operand: 2, threads } : undefined,
    initial: biased && 2 + form.extras.length + Number(isStaged),
    ...form.loops(
      axesOf(
        shape,
        views.slice(2).map((view) => byteStrides(view, shape.length)),
      ),
    ),
  };
  const { cycles, ...tiling } = chooseTiling(untiled, machine, form.weights);
  if (isStaged) {
    const { bytes } = stagedLayout({ ...untiled, ...tiling }, machine.lanes);
    views[2] = scratchView({ dtype: 'u8', dims: [threads * bytes] });
  }
  const depth = form.core === 'contract' ? (node.inputs[1].dims.at(-2) as Dim) : 1;
  const flops = productOf([...shape, form.window[0].size, form.window[1].size, depth, is(node, 'pool') ? 1 : 2]);
  const work = { ...untiled, ...tiling, spillTo: chooseSpill(untiled, tiling.tile.rows) };
  return { work, operands: views, nodes: group.members, flops, cycles };
}
