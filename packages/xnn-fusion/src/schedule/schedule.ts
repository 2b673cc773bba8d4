// The scheduler: turns a rewritten graph into steps. It picks places for nodes (`placement.ts`), fuses nodes into
// groups (`groups.ts`), and has a planner (`plan-*.ts`) turn each group into a step.
import { exactDiv, maxOf, productOf, times } from '../graph/dim.js';
import type { Layers } from '../graph/layers.js';
import { denseStrides, viewLayout } from '../graph/layout.js';
import { findRegions, gatherLoops, partsOfLoop } from '../graph/loops.js';
import { is, isGenerated, isView, type Node, sortGraph } from '../graph/node.js';
import type { Append } from '../graph/signature.js';
import type { ComputeOp } from '../interpreter/ops.js';
import type { Machine } from '../ir/instructions.js';
import { Demand, findDemands } from '../rewrite/precision.js';
import { scalarTarget } from '../targets/targets.js';
import { bindExpression, bindWidening, type PlanContext } from './expression.js';
import { formGroups, type Group, type GroupKind } from './groups.js';
import { inputPlace, partsOf, placeNodes } from './placement.js';
import { planAttention } from './plan-attention.js';
import { planCopy } from './plan-copy.js';
import { planGather, planScatter } from './plan-gather.js';
import { planGenerated } from './plan-generated.js';
import { planMap } from './plan-map.js';
import { planSearch } from './plan-search.js';
import { planTile } from './plan-tile.js';
import { planWinograd } from './plan-winograd.js';
import { denseView, scratchView, type Step, type View, withLayout } from './steps.js';

export interface ScheduleOptions {
  readonly machine: Machine;
  readonly parameters: number;
  /** Whether a result may share memory with a parameter. Results are then written only after all reading is done. */
  readonly overlaps: boolean;
  /** The most threads to plan memory for. */
  readonly threads: number;
  readonly appends?: readonly Append[];
  readonly exactResults?: boolean;
  readonly layers?: Layers;
}

const INTERPRETED_CYCLES_PER_ELEMENT = 100;

const sameView = (a: View, b: View): boolean =>
  a.buffer === b.buffer &&
  a.offset === b.offset &&
  a.dims.every((size, axis) => size === 1 || a.strides[axis] === b.strides[axis]);

/** Keeps the view of every node, and collects the steps that compute them. */
class Scheduler implements PlanContext {
  readonly steps: Step[] = [];
  readonly #options: ScheduleOptions;
  readonly #views: Map<Node, View>;
  readonly #nodes: readonly Node[];

  constructor(options: ScheduleOptions, places: Map<Node, View>, nodes: readonly Node[]) {
    this.#options = options;
    this.#views = places;
    this.#nodes = nodes;
  }

  read(node: Node): View {
    let view = this.#views.get(node);
    if (!view) this.#views.set(node, (view = this.#locate(node)));
    return view;
  }

  write(node: Node): View {
    let view = this.#views.get(node);
    if (!view) this.#views.set(node, (view = scratchView(node)));
    return view;
  }

  copy(from: View, to: View, node: Node, flags?: Pick<Step, 'overwrites'>): void {
    if (to.dims.includes(0) || sameView(from, to)) return;
    this.steps.push({ ...planCopy(from, to, node, this.#options.machine), ...flags });
  }

  add(step: Step): void {
    this.steps.push(step);
  }

  /** Copies a node that has been computed to `to`, unless it was written there in the first place. */
  deliver(node: Node, to: View): void {
    const inner = is(node, 'reshape') && !node.isConstant && !this.#views.has(node) ? inputPlace(node, to) : undefined;
    if (inner) this.deliver(node.inputs[0], inner);
    else this.copy(this.read(node), to, node);
  }

  run(group: Group): void {
    this.steps.push(...[this.#planners[group.kind](group, group.members[0]) ?? []].flat());
  }

  readonly #planners: Record<GroupKind, (group: Group, first: Node) => Step | Step[] | void> = {
    map: (group) => this.#planMap(group, this.#options.machine),
    scalar: (group) => this.#planMap(group, scalarTarget.machine),
    widening: (_, node) => planMap(bindWidening(node, this), node.dims, [], [node], this.#options.machine),
    search: (_, node) => planSearch(node, this, this.#options.threads),
    tile: (group, first) =>
      (is(first, 'winograd') ? planWinograd : planTile)(group, this, this.#options.machine, this.#options.threads),
    gather: (_, node) => planGather(node as Node<'gather'>, this),
    scatter: (_, node) => planScatter(node as Node<'scatter'>, this),
    attention: (_, node) =>
      planAttention(node as Node<'attention'>, this, this.#options.machine, this.#options.threads),
    concatenate: (_, node) =>
      partsOf(node as Node<'concatenate'>, this.write(node)).forEach((part, i) => this.deliver(node.inputs[i], part)),
    state: (_, node) => this.deliver(node.inputs[1], this.write(node)),
    trip: (_, trip) => this.#openLoop(trip),
    loop: (_, node) => this.#closeLoop(node as Node<'loop'>),
    outcome: (_, node) => {
      const { op, inputs } = node as Node<'outcome'>;
      this.#views.set(node, this.read(partsOfLoop(inputs[0]).states[op.index]));
    },
    interpret: (_, node) => this.#interpret(node),
  };

  #planMap(group: Group, machine: Machine): Step {
    return planMap(bindExpression(group, this), group.dims, group.reduction?.op.axes ?? [], group.members, machine);
  }

  #interpret(node: Node): Step {
    const operands = [...node.inputs.map((input) => this.read(input)), this.write(node)];
    const isProduct = is(node, 'dot') || is(node, 'convolution');
    const depth = isProduct ? exactDiv(productOf(node.inputs[1].dims), node.dims[node.dims.length - 1]) : 1;
    const elements = maxOf([times(productOf(node.dims), depth ?? 1), ...operands.map(({ dims }) => productOf(dims))]);
    const work = { kind: 'interpret', op: node.op as ComputeOp } as const;
    return { work, operands, nodes: [node], flops: 0, cycles: times(elements, INTERPRETED_CYCLES_PER_ELEMENT) };
  }

  #markLoop(kind: 'loop' | 'repeat', node: Node<'loop'>): Step {
    const { trip, states } = partsOfLoop(node);
    const { condition } = node.op;
    const operands = [this.write(trip), ...(condition === undefined ? [] : [this.read(states[condition])])];
    return { work: { kind, limit: trip.op.limit }, operands, nodes: [node], flops: 0, cycles: 0 };
  }

  #openLoop(trip: Node): Step {
    const start = this.#nodes.indexOf(trip);
    const end = this.#nodes.findIndex((node) => is(node, 'loop') && node.inputs[0] === trip);
    // Reading a view or a generated node may add a step. For those from outside the loop, that step must come before
    // it, so that it runs once, and runs even if the loop takes no trip.
    const inside = new Set(this.#nodes.slice(start, end + 1));
    for (const node of inside)
      for (const x of node.inputs) if ((isView(x) || isGenerated(x)) && !x.isConstant && !inside.has(x)) this.read(x);
    return this.#markLoop('loop', this.#nodes[end] as Node<'loop'>);
  }

  #closeLoop(node: Node<'loop'>): Step {
    const { trip, states, nexts } = partsOfLoop(node);
    const places = states.map((state) => this.read(state));
    // A next value that is a view of some state is copied aside first, since that state may be overwritten before it is
    // read.
    const sources = nexts.map((next, i) => {
      const view = this.read(next);
      if (sameView(view, places[i]) || !places.some(({ buffer }) => buffer === view.buffer)) return view;
      const aside = scratchView(next);
      this.copy(view, aside, next);
      return aside;
    });
    sources.forEach((source, i) => this.copy(source, places[i], nexts[i], { overwrites: true }));
    this.#views.set(node, this.read(trip));
    return this.#markLoop('repeat', node);
  }

  /**
   * The view of a node that no group computes: a parameter, a generated node, a constant, or a view of another node.
   */
  #locate(node: Node): View {
    if (is(node, 'parameter')) return denseView({ kind: 'external', index: node.op.index }, node);
    if (isGenerated(node)) {
      const view = this.write(node);
      this.steps.push(planGenerated(node, view, this.#options.machine) ?? this.#interpret(node));
      return view;
    }
    // A constant is transposed once, when it is loaded. Any other view of it shares its memory.
    if (!isView(node) || (node.isConstant && is(node, 'transpose'))) return denseView({ kind: 'weights', node }, node);
    const source = this.read(node.inputs[0]);
    const layout = viewLayout(node, source);
    if (layout) return withLayout(source, node.dims, layout);
    if (node.isConstant) return denseView({ kind: 'weights', node }, node);
    const copy = scratchView(source);
    this.copy(source, copy, node);
    return denseView(copy.buffer, node);
  }
}

/** The steps that compute `results`, in order. */
export function* schedule(results: readonly Node[], options: ScheduleOptions): Generator<void, Step[]> {
  const { parameters, overlaps, appends = [], exactResults = false, layers } = options;
  const ofLayers = new Set([...(layers?.externals.values() ?? [])].flat());
  const [inBody, outside] = [[], []] as number[][];
  results.forEach((_, i) => {
    if (layers?.externals.has(parameters + i)) inBody.push(i);
    else if (!ofLayers.has(parameters + i)) outside.push(i);
  });
  // A rolled layer's own results are no inputs of the `loop` node. Sorting them first puts all that they need before
  // that node.
  const sorted = sortGraph([...inBody, ...outside].map((i) => results[i]));
  const regions = findRegions(sorted);
  // Nodes that depend only on sizes come first. With fixed sizes they would be constants, so they must not come between
  // other nodes and keep those from fusing.
  const nodes = gatherLoops(
    [...sorted.filter((node) => node.isKnown), ...sorted.filter((node) => !node.isKnown)],
    regions,
  );
  yield;
  const externals = results.map((node, i) => denseView({ kind: 'external', index: parameters + i }, node));
  const appendTargets = new Map<number, View>();
  for (const { result, parameter, axis, capacity } of appends) {
    externals[result] = { ...externals[result], strides: denseStrides(results[result].dims.with(axis, capacity)) };
    appendTargets.set(parameter, externals[result]);
  }
  const wanted = results.map((node, i) => [node, overlaps ? scratchView(node) : externals[i]] as const);
  const places = placeNodes(
    nodes,
    [...inBody.map((i) => [...wanted[i], layers?.trip] as const), ...outside.map((i) => wanted[i])],
    regions,
  );
  for (const node of nodes) {
    const target = is(node, 'parameter') && appendTargets.get(node.op.index);
    if (target) places.set(node, withLayout(target, node.dims, target));
  }

  const scheduler = new Scheduler(options, places, nodes);
  const demands = findDemands(sorted, results, exactResults, Demand.exact);
  yield;
  for (const group of yield* formGroups(nodes, results, regions, (node) => Boolean(demands.get(node)))) {
    yield;
    if (group.kind === 'loop') for (const i of inBody) scheduler.deliver(...wanted[i]);
    scheduler.run(group);
  }
  for (const i of outside) scheduler.deliver(...wanted[i]);
  for (const i of outside) scheduler.copy(wanted[i][1], externals[i], results[i], { overwrites: true });
  return scheduler.steps;
}
