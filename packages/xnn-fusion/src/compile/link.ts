// The linker: turns the scheduler's steps, which name plans and buffers, into a program, which names addresses.
import { availableParallelism } from 'node:os';
import { type Dim, type Dims, isSize, plus, type Size } from '../graph/dim.js';
import type { Node } from '../graph/node.js';
import { countItems } from '../kernels/emit.js';
import { isScalar, type Plan } from '../kernels/plans.js';
import { ChainArgument } from '../runtime/chain-script.js';
import { BELOW_HEAP, type Program, type ProgramStep, type Quantity, Slot } from '../runtime/program.js';
import type { Arena } from '../schedule/arena.js';
import { byteOffsetOf, type Chain, isLoopMark, type Step, type View } from '../schedule/steps.js';
import { type Compiled, cyclesOf } from './compile.js';
import { trafficOf } from './explain.js';
import { nameStep, originsOf } from './names.js';

/**
 * Places in the list of arguments for the fault record, and for the items and cycles that the native runner puts there
 * too.
 */
const SPARE_ARGUMENTS = 3;
/**
 * By default a program allows for at least this many threads, since a pool may have more workers than there are CPUs.
 */
const FEW_THREADS = 8;

const STEPS_PER_YIELD = 8;

const slide: Plan = { kind: 'slide' };

/** The kernels that a step calls. */
export function plansOf({ work }: Step): Plan[] {
  if (work.kind === 'chain') return [slide, ...work.kernels.flatMap(plansOf)];
  return work.kind === 'interpret' || isLoopMark(work) ? [] : [work];
}

/** The slot and the offset of the weights that a constant expression has become. */
type PlaceOf = (node: Node) => readonly [slot: number, offset: number];

/**
 * The slot and offset of an address. Offsets cannot be negative, so an address before the heap counts from
 * `Slot.below`.
 */
export const placeAt = (address: number): [slot: number, offset: number] =>
  address < 0 ? [Slot.below, address - BELOW_HEAP] : [Slot.absolute, address];

/** The slot that holds a view's base address, and its offset from there. */
export function locateView(view: View, arena: Arena, placeOf?: PlaceOf): [slot: number, offset: Dim] {
  const { buffer } = view;
  if (buffer.kind === 'external') return [Slot.firstExternal + buffer.index, byteOffsetOf(view)];
  if (buffer.kind === 'scratch') return [Slot.scratch, plus(arena.offsets.get(buffer) as Dim, byteOffsetOf(view))];
  const place = (placeOf as PlaceOf)(buffer.node);
  return [place[0], plus(place[1], byteOffsetOf(view))];
}

/**
 * How many threads a step's workspaces limit the whole program to, or 0 if they set no limit. A chain that has a
 * workspace for each of its bands sets none: it is run from JavaScript, on fewer threads.
 */
const workspacesOf = (step: ProgramStep): number =>
  step.kind === 'kernel' ? step.workspaces : step.kind === 'chain' && step.threads < step.items ? step.threads : 0;

/** Gives the program, and the sizes whose values it needs in its table on each run. */
export function* link(
  compiled: Compiled,
  placeOf: PlaceOf,
  codeOf: (plan: Plan) => { readonly address: number; readonly sizes: Dims },
): Generator<void, { program: Program; sizes: Size[] }> {
  const { name, target, steps, arena } = compiled;
  const table = new Map<Size, Quantity>();
  const quantity = (x: Dim): Quantity => {
    if (!isSize(x)) return x;
    if (!table.has(x)) table.set(x, ~table.size);
    return table.get(x) as Quantity;
  };

  function locate(views: readonly View[], windows?: Chain['windows']): number[] {
    const operands: number[] = [];
    for (const view of views) {
      const window = windows?.findIndex(({ buffer }) => buffer === view.buffer) ?? -1;
      const place = window >= 0 ? ([~window, byteOffsetOf(view)] as const) : locateView(view, arena, placeOf);
      operands.push(place[0], quantity(place[1]));
    }
    return operands;
  }

  const partners = new Map<number, number>();
  const open: number[] = [];
  steps.forEach(({ work }, index) => {
    if (work.kind === 'loop') open.push(index);
    else if (work.kind === 'repeat') partners.set(index, open.at(-1) as number).set(open.pop() as number, index);
  });

  /**
   * The first linked step for each plan of a rolled layer. The other layers' steps copy it, and change only their
   * operands.
   */
  const described = new Map<Step['work'], ProgramStep>();

  const linkStep = (step: Step, index: number): ProgramStep => {
    const { work, operands } = step;
    const twin = described.get(work);
    const common = {
      name: twin?.name ?? nameStep(step, target.machine, (size) => size),
      origins: originsOf(step),
      flops: quantity(step.flops),
      bytes: twin?.bytes ?? quantity(trafficOf(step)),
    };
    if (twin?.kind === 'kernel') return { ...twin, origins: common.origins, operands: locate(operands) };
    switch (work.kind) {
      case 'loop':
      case 'repeat':
        return {
          kind: work.kind,
          ...common,
          operands: locate(operands),
          limit: quantity(work.limit),
          partner: partners.get(index) as number,
        };
      case 'interpret': {
        const signed = (x: Dim) => (isSize(x) ? ([quantity(x)] as const) : x);
        const types = operands.map(({ dtype, dims, strides }) => ({
          dtype,
          shape: dims.map(signed),
          strides: strides.map(signed),
        }));
        const [op, values] =
          work.op.kind === 'sizes' ? [{ ...work.op, values: [] }, work.op.values.map(signed)] : [work.op];
        return { kind: 'interpreted', ...common, operands: locate(operands), op, values, types };
      }
      case 'chain':
        return {
          kind: 'chain',
          ...common,
          items: work.bands,
          cycles: quantity(step.cycles),
          operands: locate(operands.slice(0, 1)),
          threads: work.threads,
          threadBytes: work.threadBytes,
          slide: codeOf(slide).address,
          windows: work.windows.map(({ offset, bytes }) => ({ offset, bytes })),
          kernels: work.kernels.map((each, i) => ({
            code: codeOf(each.work as Plan).address,
            operands: locate(each.operands, work.windows),
            items: work.items[i],
            literals: codeOf(each.work as Plan).sizes as number[],
          })),
        };
      default:
        return {
          kind: 'kernel',
          ...common,
          items: quantity(countItems(work, target.machine)),
          cycles: quantity(step.cycles),
          operands: locate(operands),
          sizes: codeOf(work).sizes.map(quantity),
          code: codeOf(work).address,
          faultsAs: work.kind === 'gather' || work.kind === 'scatter' ? work.kind : '',
          engine: isScalar(work) ? 'wasm' : target.engine,
          workspaces: 'threads' in work ? work.threads : work.kind === 'tile' ? (work.staging?.threads ?? 0) : 0,
        };
    }
  };

  const linked: ProgramStep[] = [];
  for (const [index, step] of steps.entries()) {
    linked.push(linkStep(step, index));
    if (step.rename && !described.has(step.work)) described.set(step.work, linked[index]);
    if (index % STEPS_PER_YIELD === 0) yield;
  }
  const countArguments = (step: ProgramStep): number =>
    step.operands.length / 2 +
    (step.kind === 'kernel' ? step.sizes.length : 0) +
    (step.kind === 'chain' ? Object.keys(ChainArgument).length : 0) +
    SPARE_ARGUMENTS;
  const [scratchBytes, cycles] = [arena.bytes, cyclesOf(compiled)].map(quantity);
  const program: Program = {
    name,
    target: target.machine.name,
    engine: target.engine,
    steps: linked,
    stepTable: 0,
    mostThreads: linked.reduce(
      (most, step) => Math.min(most, workspacesOf(step) || most),
      compiled.threads ?? Math.max(availableParallelism(), FEW_THREADS),
    ),
    slots: Slot.firstExternal + compiled.parameters + compiled.graph.length,
    tableLength: table.size,
    mostArguments: linked.reduce((most, step) => Math.max(most, countArguments(step)), 0),
    scratchBytes,
    cycles,
  };
  return { program, sizes: [...table.keys()] };
}

/** A program, and what it needs beside its addresses. */
export interface Linked {
  readonly program: Program;
  /** The sizes whose values fill the program's table on each run. */
  readonly sizes: readonly Size[];
}
