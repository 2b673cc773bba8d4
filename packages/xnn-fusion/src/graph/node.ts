import { type DataArray, type DataType, HeddleError, type Shape, type TensorType } from '@heddle/types';
import type { Packing } from '../kernels/formats.js';
import { areNumbers, type Dim, type Dims } from './dim.js';
import type { MapFn } from './map-fns.js';
import { asAxisSize, currentScope, exampleOf, type Scope } from './scope.js';
import { checkType } from './shape.js';
import type { BlockAxis, Stage } from './winograd.js';

/** One spatial axis of a convolution or pooling window. Output `o` reads `o * stride - before + tap * dilation`. */
export interface WindowAxis {
  readonly size: number;
  readonly stride: number;
  readonly dilation: number;
  readonly before: number;
}

/** Height, then width. */
export type Window = readonly [WindowAxis, WindowAxis];

export type ReduceFn = 'sum' | 'product' | 'max' | 'min';

export type ScatterFn = 'copy' | 'add' | 'mul' | 'max' | 'min';

/** One step from a query's product with a key toward its score. It reads `operands` more of the attention's inputs. */
export interface ScoreStep {
  readonly fn: MapFn;
  readonly operands: number;
  /** Where the score so far stands among the function's arguments. */
  readonly position: number;
}

/** How codes stand for numbers: `(level - zero) * scale`, where the level is the code itself unless there is a table. */
export interface Blocks {
  readonly bits: number;
  /** How many codes share a scale. */
  readonly block: number;
  /** The zero of all blocks, unless each has its own. */
  readonly zero: number;
  readonly levels?: readonly number[];
}

/** A place in an open file. */
export interface FileRange {
  readonly descriptor: number;
  readonly offset: number;
}

/** How many of a constant's elements are enough to tell what kind of numbers it holds. */
export const START_LENGTH = 256;

/** The elements behind a constant node. They never change. */
export interface ConstantSource {
  /** Equal keys mean equal elements, in any process. */
  key: string;
  /** The elements, unless they have to be read. */
  readonly data?: DataArray;
  read?(target: Uint8Array): void;
  /** The first `START_LENGTH` of them, if those are at hand while the rest have to be read. */
  readonly start?: DataArray;
  /** All of them, for as long as they are in memory, if they may later have to be read. */
  readonly atHand?: DataArray;
  /** Where they lie in an open file, if they may be mapped from there. */
  readonly file?: FileRange;
  /** Set if it stands for a constant in each layer of a rolled graph. It is the trip of their loop. */
  readonly trip?: Value;
}

/** The primitives. Everything that the builder offers is one of these or a composition of them. */
export type Op =
  | { readonly kind: 'parameter'; readonly index: number }
  | { readonly kind: 'constant'; readonly source: ConstantSource }
  /** A small tensor of sizes, such as another's shape. */
  | { readonly kind: 'sizes'; readonly values: Dims }
  /** The i32 positions along its one axis. */
  | { readonly kind: 'iota' }
  /** Elementwise, with broadcasting. */
  | { readonly kind: 'map'; readonly fn: MapFn }
  /** Keeps the reduced axes, with size 1. `axes` ascend. */
  | { readonly kind: 'reduce'; readonly fn: ReduceFn; readonly axes: readonly number[] }
  /**
   * [...batch, m, k] by [...batch, k, n]; the batch axes broadcast. The last pass may give it, or a convolution, a left
   * side that is narrower than its result: see `rewrite/integer-rules.ts`.
   */
  | { readonly kind: 'dot'; readonly mayQuantize?: boolean }
  /**
   * softmax(scores) by values. The inputs are queries [...batch, m, d], keys [...batch, n, d] and values [...batch, n, e];
   * then, if it `isBounded`, each query's first key and the end of its keys, as i32 [...batch, m, 1]; and then the
   * operands of the steps, which broadcast to [...batch, m, n]. All have one rank, and the batch axes broadcast.
   */
  | {
      readonly kind: 'attention';
      readonly steps: readonly ScoreStep[];
      readonly isBounded: boolean;
      /** Which queries get weights of 0 in place of NaN: those whose scores are all negative infinity, or all. */
      readonly zeroes: 'none' | 'masked' | 'all';
    }
  /** [batch, height, width, channels] by [height, width, channels / groups, output channels]. */
  | { readonly kind: 'convolution'; readonly window: Window; readonly groups: number }
  /** Over [batch, height, width, channels]. Padding takes no part. */
  | { readonly kind: 'pool'; readonly fn: 'max' | 'sum'; readonly window: Window }
  | { readonly kind: 'reshape' }
  | { readonly kind: 'broadcast' }
  | { readonly kind: 'transpose'; readonly order: readonly number[] }
  | { readonly kind: 'slice'; readonly starts: Dims; readonly steps: readonly number[] }
  | { readonly kind: 'concatenate'; readonly axis: number }
  /** The indices' axes replace `axis`. A negative index counts from the end. */
  | { readonly kind: 'gather'; readonly axis: number }
  /** The first input, with the slices at some indices of its first axis combined with updates, one index after another. */
  | { readonly kind: 'scatter'; readonly fn: ScatterFn }
  // A loop's body lies in the graph around it: it is whatever depends on the loop's `trip`.
  /** The i32 number of the current trip. Its input, if it has one, is the trip of the loop around this one. */
  | { readonly kind: 'trip'; readonly loop: number; readonly limit: Dim }
  /** What a trip starts from. The inputs are the trip and the value for the first one. */
  | { readonly kind: 'state'; readonly index: number }
  /**
   * The number of trips taken. The inputs are the trip, the states, and the next value of each. It goes on for as long as
   * the state at `condition` is true.
   */
  | { readonly kind: 'loop'; readonly condition: number | undefined }
  /** A state after the last trip. Its input is the loop. */
  | { readonly kind: 'outcome'; readonly index: number }
  /** The i32 positions of the largest elements on the last axis, largest first. NaN is largest; ties keep their order. */
  | { readonly kind: 'topIndices' }
  /** For a list of i32 flags: how many are 1, then their positions, and then zeros. */
  | { readonly kind: 'nonZero' }
  /**
   * Non-maximum suppression. The inputs are f32 boxes [images, boxes, 4], as two least and two greatest coordinates; i32
   * ranks [images, classes, boxes], of which the least i32 rules a box out; and the most overlap. It gives the positions
   * of the boxes that are kept, best first, and then -1.
   */
  | { readonly kind: 'suppress' }
  /**
   * Pools bilinear samples of [batch, height, width, channels] into [regions, rows, columns, channels]. For each region, the
   * second input has its top, its left, and a bin's height and width. The third has its image, and a bin's samples down
   * and across, as i32 that are in range.
   */
  | { readonly kind: 'alignRegions'; readonly fn: 'sum' | 'max' }
  /**
   * Combines the leaves that rows reach in sets of decision trees, into [rows, sets, width]. The inputs are the rows; each
   * node's threshold; its i32 feature and the two nodes that follow it; the i32 roots [sets, trees]; and the leaves' values.
   * The first nodes are the leaves, which have the feature -1 and follow themselves.
   */
  | { readonly kind: 'trees'; readonly fn: 'sum' | 'min' | 'max' }
  /** One of the three transforms of a convolution in blocks. The axes are height, then width. */
  | { readonly kind: 'winograd'; readonly stage: Stage; readonly axes: readonly [BlockAxis, BlockAxis] }
  /** Each u8 of a constant becomes its fields, along the last axis. */
  | { readonly kind: 'unpack'; readonly bits: number; readonly highFirst: boolean }
  /** The inputs are constant u8 codes, and for each block of their last axis an f32 scale and perhaps a zero. */
  | ({ readonly kind: 'dequantize' } & Blocks)
  /**
   * A constant right side, [...batch, ...taps, depth, columns], as u8 [...batch, panels, bytes of a panel]. Any further
   * inputs are the scales and then the zeros, with blocks in the place of the depth.
   */
  | { readonly kind: 'pack'; readonly batchRank: number; readonly packing: Packing };

export type OpOf<Kind extends Op['kind']> = Extract<Op, { kind: Kind }>;

/**
 * A tensor in a subgraph: its type is known, and its elements are computed when the subgraph runs.
 *
 * @typeParam Type Its element type, such as `'f32'`, which the operators hand on to the results of a run. It is a hint
 * that restricts nothing: any value is assignable to any other. `never` means that nothing is known.
 */
// eslint-disable-next-line @typescript-eslint/no-unused-vars -- only inferred, so that it cannot make a program ill-typed
export interface Value<Type = never> extends TensorType {
  /**
   * The shape, with a `Size` for each axis that changes from call to call. One program serves all such sizes, unless the
   * builder reads them as numbers, from `shape`.
   */
  readonly dims: Dims;
  /** @internal */
  readonly op: Op;
  /** @internal */
  readonly inputs: readonly Value[];
  /** @internal Whether it depends on no parameter's elements. It may depend on their sizes. */
  readonly isKnown: boolean;
  /** @internal Whether it is the same on every run. */
  readonly isConstant: boolean;
  /** @internal For a constant that differs from layer to layer of a rolled graph, the trip of their loop. */
  readonly layerTrip: Value | undefined;
  /** @internal What its symbols belong to, if it has any. */
  readonly scope: Scope | undefined;
  /** @internal The name that the user gave to the operation that made it. */
  origin: string | undefined;
  /** @internal A small constant's elements, once evaluated. */
  folded: DataArray | undefined;
  /** @internal The number of the last sort that met it. */
  lastSort: number;
}

/** The compiler's word for a value together with the op that makes it. */
export type Node<Kind extends Op['kind'] = Op['kind']> = Value & { readonly op: OpOf<Kind> };

/** A shape that pins each changing size when it is read, and no other. */
function pinningShape(dims: Dims, scope: Scope): Shape {
  const shape = dims.map((size) => (typeof size === 'number' ? size : 0));
  dims.forEach((size, axis) => {
    if (typeof size !== 'number') Object.defineProperty(shape, axis, { get: () => currentScope(scope).pin(size) });
  });
  return shape;
}

const pinningShapes = new WeakMap<Value, Shape>();
const lazyShape: PropertyDescriptor = {
  enumerable: true,
  get(this: Value) {
    if (!pinningShapes.has(this)) pinningShapes.set(this, pinningShape(this.dims, this.scope as Scope));
    return pinningShapes.get(this);
  },
};

class GraphNode implements Value {
  declare readonly op: Op;
  declare readonly inputs: readonly Value[];
  declare readonly dtype: DataType;
  declare readonly dims: Dims;
  declare readonly shape: Shape;
  declare readonly isKnown: boolean;
  declare readonly isConstant: boolean;
  declare readonly layerTrip: Value | undefined;
  declare readonly scope: Scope | undefined;
  declare origin: string | undefined;
  declare folded: DataArray | undefined;
  declare lastSort: number;

  constructor(op: Op, inputs: readonly Value[], dtype: DataType, dims: Dims) {
    const isFixed = areNumbers(dims);
    const hasSymbols = !isFixed || !areNumbers(sizesIn(op));
    let isKnown = op.kind !== 'parameter' && op.kind !== 'trip';
    let isConstant = isKnown && !hasSymbols && op.kind !== 'sizes' && op.kind !== 'iota';
    let layerTrip = op.kind === 'constant' ? op.source.trip : undefined;
    for (let i = 0; i < inputs.length; i++) {
      isKnown &&= inputs[i].isKnown;
      isConstant &&= inputs[i].isConstant;
      layerTrip ??= inputs[i].layerTrip;
    }
    this.op = op;
    this.inputs = inputs;
    this.dtype = dtype;
    this.dims = dims;
    this.isKnown = isKnown;
    this.isConstant = isConstant;
    this.layerTrip = isConstant ? layerTrip : undefined;
    this.scope = hasSymbols ? currentScope() : undefined;
    this.origin = undefined;
    this.folded = op.kind === 'constant' ? op.source.data : undefined;
    this.lastSort = 0;
    if (isFixed) this.shape = dims;
    else Object.defineProperty(this, 'shape', lazyShape);
  }

  /** Its type, such as `f32[2, n0]`. */
  toString(): string {
    return `${this.dtype}[${this.dims.join(', ')}]`;
  }

  /** Throws, so that JavaScript's operators cannot turn a value into NaN or false unnoticed. */
  valueOf(): never {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The value ${this.toString()} is not a number: its elements exist only when the graph runs. ` +
        'Use the builder, as in g.mul(x, 2) or g.select(g.greater(x, 0), a, b), and String(x) for text.',
    );
  }
}

const NO_SIZES: Dims = [];

/** The sizes that an op holds, apart from its node's own. */
export const sizesIn = (op: Op): Dims =>
  op.kind === 'slice' ? op.starts : op.kind === 'sizes' ? op.values : op.kind === 'trip' ? [op.limit] : NO_SIZES;

/**
 * A matrix may be this large while a graph is built, since attention's scores never exist whole. The compiler holds
 * what is left after that rewrite to the limit for a tensor.
 */
const MOST_UNSTORED_BYTES = 2 ** 42;

export function makeNode(op: Op, inputs: readonly Node[], dtype: DataType, dims: Dims): Node {
  const what = op.kind === 'map' ? op.fn : op.kind;
  const isFixed = !Array.isArray(dims) || areNumbers(dims);
  // Most nodes have an input's very sizes, which have been checked.
  const isChecked =
    op.kind === 'map' && inputs[0].dims === dims && inputs[0].dtype === dtype && (isFixed || !currentScope().hasSolved);
  if (isChecked) return new GraphNode(op, inputs, dtype, dims);
  const shape = isFixed ? (dims as Shape) : (dims as Dims).map(exampleOf);
  const mayVanish = inputs.some((x) => !x.isConstant) && dims.length >= 2;
  checkType({ dtype, shape }, what, mayVanish ? MOST_UNSTORED_BYTES : undefined);
  // A parameter's sizes have been chosen with care: the length of a cache is a symbol even where it is 1.
  return new GraphNode(op, inputs, dtype, isFixed || op.kind === 'parameter' ? dims : (dims as Dims).map(asAxisSize));
}

/** The same op on other inputs. */
export function withInputs(node: Node, inputs: readonly Node[], dims = node.dims, op = node.op): Node {
  const copy = new GraphNode(op, inputs, node.dtype, dims);
  copy.origin = node.origin;
  return copy;
}

export const isNode = (value: unknown): value is Node => value instanceof GraphNode;
export const is = <Kind extends Op['kind']>(node: Node, kind: Kind): node is Node<Kind> => node.op.kind === kind;
export const isMap = (node: Node, fn: MapFn): boolean => node.op.kind === 'map' && node.op.fn === fn;

/** A view moves no data: it reads its input through other strides. */
export function isView({ op: { kind } }: Node): boolean {
  return kind === 'reshape' || kind === 'transpose' || kind === 'slice' || kind === 'broadcast';
}

/** Its elements follow from sizes alone, and it has no inputs. It is put in memory only when something needs it there. */
export const isGenerated = ({ op: { kind } }: Node): boolean => kind === 'sizes' || kind === 'iota';

/** Names `node` and what led to it, back to the nodes that have a name. */
export function setOrigin(node: Node, origin: string): void {
  if (node.origin !== undefined || node.isConstant) return;
  const pending = [node];
  for (let next = pending.pop(); next; next = pending.pop()) {
    next.origin = origin;
    const { inputs } = next;
    for (let i = 0; i < inputs.length; i++)
      if (inputs[i].origin === undefined && !inputs[i].isConstant) pending.push(inputs[i]);
  }
}

let sorts = 0;

/**
 * The nodes that `roots` depend on, inputs first. The inputs of a node that `isLeaf` accepts are not followed. It marks
 * the nodes, so `isLeaf` must not sort.
 */
export function sortNodes(roots: readonly Node[], isLeaf: (node: Node) => boolean): Node[] {
  const sort = ++sorts;
  const sorted: Node[] = [];
  // An explicit stack, because an unrolled recurrent network is deeper than the call stack. The roots are its bottom.
  const stack: Node[] = [];
  const visited: number[] = [];
  let [inputs, next] = [roots, 0];
  for (;;) {
    if (next < inputs.length) {
      const node = inputs[next++];
      if (node.lastSort === sort) continue;
      node.lastSort = sort;
      if (isLeaf(node) || node.inputs.length === 0) {
        sorted.push(node);
        continue;
      }
      stack.push(node);
      visited.push(next);
      inputs = node.inputs;
      next = 0;
    } else if (stack.length > 0) {
      sorted.push(stack.pop() as Node);
      inputs = stack.length > 0 ? stack[stack.length - 1].inputs : roots;
      next = visited.pop() as number;
    } else return sorted;
  }
}

/** What has to run for `results`, with each constant expression as one leaf. */
export const sortGraph = (results: readonly Node[]): Node[] => sortNodes(results, (node) => node.isConstant);
