// A kernel's name gives its op, type, shape, tile and instruction set, so that a profile explains itself.
import type { Dim } from '../graph/dim.js';
import { is } from '../graph/node.js';
import type { Machine } from '../ir/instructions.js';
import type { Expression, TilePlan } from '../kernels/plans.js';
import type { Step } from '../schedule/steps.js';

const MOST_LISTED = 5;

/** Gives a size as its formula, or as its value on one run. */
type Show = (size: Dim) => Dim;

function listFunctions({ terms }: Pick<Expression, 'terms'>): string {
  const names = new Set<string>();
  for (const term of terms) {
    if (term.kind === 'fma' || term.kind === 'lookUp') names.add(term.kind);
    else if (term.kind === 'map' || term.kind === 'reduce')
      names.add(term.kind === 'reduce' ? `reduce-${term.fn}` : term.fn);
  }
  return [...names].slice(0, MOST_LISTED).join('+') + (names.size > MOST_LISTED ? '+...' : '');
}

function nameTile(plan: TilePlan, { nodes: [node] }: Step, { lanes }: Machine, show: Show): string {
  const [down, across] = plan.window;
  const op = is(node, 'dot')
    ? 'dot'
    : { contract: 'convolution', depthwise: 'depthwise', max: 'max-pool', sum: 'sum-pool' }[plan.core];
  const window = is(node, 'dot')
    ? ''
    : `-${down.size}x${across.size}${down.stride * across.stride > 1 ? `/${Math.max(down.stride, across.stride)}` : ''}`;
  const after = `${plan.initial === undefined ? '' : '+bias'}+${listFunctions(plan)}`.replace(/\+$/, '');
  const depth = plan.core === 'contract' ? ` depth ${show(node.inputs[1].dims[node.inputs[1].dims.length - 2])}` : '';
  const { format } = plan.weights.packing;
  const weights = format === 'words' ? '' : ` ${plan.inputScales === undefined ? '' : 'i8 '}by ${format}`;
  return `${op}${window}${after} ${node.dtype}[${node.dims.map(show).join('x')}]${depth}${weights} tile ${plan.tile.rows}x${plan.tile.vectors * lanes}`;
}

export function nameStep(step: Step, machine: Machine, show: Show): string {
  const { work, nodes, operands } = step;
  const { dtype } = nodes[0];
  const shown =
    work.kind === 'attention' || work.kind === 'suppress' || work.kind === 'sort'
      ? nodes[0]
      : (nodes.find((node) => is(node, 'reduce'))?.inputs[0] ?? operands[operands.length - 1]);
  const shape = shown.dims.map(show).join('x');
  switch (work.kind) {
    case 'interpret':
      return `${'fn' in work.op ? work.op.fn : work.op.kind} ${dtype}[${shape}] interpreted`;
    case 'chain':
      return `${work.bands} bands of (${work.kernels.map((kernel) => nameStep(kernel, machine, show)).join(' > ')})`;
    case 'tile':
      return `${nameTile(work, step, machine, show)} ${machine.name}`;
    case 'winograd': {
      const blocks = work.loops.map(({ axis }) => axis.block).join('x');
      const name = [`winograd-${work.stage}`, listFunctions(work)].filter(Boolean).join('+');
      return `${name} ${dtype}[${shape}] block ${blocks} ${machine.name}`;
    }
    case 'attention':
      return `${['attention', listFunctions(work)].filter(Boolean).join('+')} ${dtype}[${shape}] keys ${show(work.keys.size)} ${machine.name}`;
    case 'loop':
    case 'repeat':
      return `${work.kind} up to ${show(work.limit)} times`;
    case 'map':
      return `${listFunctions(work) || 'copy'} ${dtype}[${shape}] ${work.isScalar ? 'scalar' : machine.name}`;
    default:
      return `${work.kind} ${dtype}[${shape}] ${machine.name}`;
  }
}

export function originsOf({ nodes, rename }: Step): string {
  const origins = [...new Set(nodes.map((node) => node.origin))].filter((origin) => origin !== undefined);
  return (rename ? origins.map(rename) : origins).join(', ');
}
