// A kernel's name gives its op, type, shape, tile and instruction set, so that a profile explains itself.
import { is } from '../graph/node.js';
import type { Machine } from '../ir/instructions.js';
import type { Expression, TilePlan } from '../kernels/plans.js';
import type { Step } from '../schedule/steps.js';

const MOST_LISTED = 5;

function listFunctions({ terms }: Expression): string {
  const names = new Set<string>();
  for (const term of terms) {
    if (term.kind === 'fma') names.add('fma');
    else if (term.kind === 'map' || term.kind === 'reduce')
      names.add(term.kind === 'reduce' ? `reduce-${term.fn}` : term.fn);
  }
  return [...names].slice(0, MOST_LISTED).join('+') + (names.size > MOST_LISTED ? '+...' : '');
}

function nameTile(plan: TilePlan, { nodes: [node] }: Step, { lanes }: Machine): string {
  const [lines, rows] = plan.window;
  const op = is(node, 'dot')
    ? 'dot'
    : { contract: 'convolution', depthwise: 'depthwise', max: 'max-pool', sum: 'sum-pool' }[plan.core];
  const window = is(node, 'dot')
    ? ''
    : `-${lines.size}x${rows.size}${lines.stride * rows.stride > 1 ? `/${Math.max(lines.stride, rows.stride)}` : ''}`;
  const after = `${plan.initial === undefined ? '' : '+bias'}+${listFunctions(plan)}`.replace(/\+$/, '');
  const depth = plan.core === 'contract' ? ` depth ${plan.depth}` : '';
  return `${op}${window}${after} ${node.dtype}[${node.shape.join('x')}]${depth} tile ${plan.tile.rows}x${plan.tile.vectors * lanes}`;
}

export function nameStep(step: Step, machine: Machine): string {
  const { work, nodes, operands } = step;
  const { dtype } = nodes[0];
  const shape = (nodes.find((node) => is(node, 'reduce'))?.inputs[0] ?? operands[operands.length - 1]).shape.join('x');
  switch (work.kind) {
    case 'interpret':
      return `${'fn' in work.op ? work.op.fn : work.op.kind} ${dtype}[${shape}] interpreted`;
    case 'chain':
      return `${work.bands} bands of (${work.links.map((link) => nameStep(link, machine)).join(' > ')})`;
    case 'tile':
      return `${nameTile(work, step, machine)} ${machine.name}`;
    case 'blocks': {
      const blocks = work.loops.map(({ axis }) => axis.block).join('x');
      const name = [`winograd-${work.stage}`, listFunctions(work)].filter(Boolean).join('+');
      return `${name} ${dtype}[${shape}] block ${blocks} ${machine.name}`;
    }
    case 'map':
      return `${listFunctions(work) || 'copy'} ${dtype}[${shape}] ${machine.name}`;
    default:
      return `${work.kind} ${dtype}[${shape}] ${machine.name}`;
  }
}

export function originsOf({ nodes }: Step): string {
  return [...new Set(nodes.map((node) => node.origin))].filter((origin) => origin !== undefined).join(', ');
}
