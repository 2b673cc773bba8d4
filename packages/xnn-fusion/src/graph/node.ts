// A graph is its result nodes, and all that they read. A node never changes its op or its inputs, so a rewrite makes
// new ones.
import { type DataArray, type DataType, HeddleError, type Shape, type TensorType } from '@heddle/types';
import { areNumbers, type Dims } from './dim.js';
import type { MapFn } from './map-fns.js';
import type { Op, OpOf } from './ops.js';
import { asAxisSize, currentScope, exampleOf, type Scope } from './scope.js';
import { checkType } from './shape.js';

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

/** The `shape` of a node whose sizes change. Reading an entry pins that size's symbols, and leaves the others free. */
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
  // An elementwise node mostly has the very type of its first input, which has been checked already.
  const isChecked =
    op.kind === 'map' && inputs[0].dims === dims && inputs[0].dtype === dtype && (isFixed || !currentScope().hasSolved);
  if (isChecked) return new GraphNode(op, inputs, dtype, dims);
  const shape = isFixed ? (dims as Shape) : (dims as Dims).map(exampleOf);
  const mayVanish = inputs.some((x) => !x.isConstant) && dims.length >= 2;
  checkType({ dtype, shape }, what, mayVanish ? MOST_UNSTORED_BYTES : undefined);
  // `asAxisSize` turns a size of 0 or 1 into a number. A parameter is spared: a cache's length stays a symbol even when
  // it is 1.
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

/**
 * Whether a node has no inputs, and its elements follow from sizes alone. It is stored only if a kernel needs it in
 * memory.
 */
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
