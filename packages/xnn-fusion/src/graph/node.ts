import type { DataArray, DataType, Shape, TensorType } from '@heddle/types';
import type { MapFn } from './map-fns.js';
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

/** A place in an open file. */
export interface FileRange {
  readonly descriptor: number;
  readonly offset: number;
}

/** The elements behind a constant node. They never change. */
export interface ConstantSource {
  /** Equal keys mean equal elements. */
  readonly key: string;
  /** The elements, unless they have to be read. */
  readonly data?: DataArray;
  read?(target: Uint8Array): void;
  /** Where they lie in an open file, if they may be mapped from there. */
  readonly file?: FileRange;
}

/** The primitives. Everything that the builder offers is one of these or a composition of them. */
export type Op =
  | { readonly kind: 'parameter'; readonly index: number }
  | { readonly kind: 'constant'; readonly source: ConstantSource }
  /** Elementwise, with broadcasting. */
  | { readonly kind: 'map'; readonly fn: MapFn }
  /** Keeps the reduced axes, with size 1. `axes` ascend. */
  | { readonly kind: 'reduce'; readonly fn: ReduceFn; readonly axes: readonly number[] }
  /** [...batch, m, k] by [...batch, k, n]; the batch axes broadcast. */
  | { readonly kind: 'dot' }
  /** [batch, height, width, channels] by [height, width, channels / groups, output channels]. */
  | { readonly kind: 'convolution'; readonly window: Window; readonly groups: number }
  /** Over [batch, height, width, channels]. Padding takes no part. */
  | { readonly kind: 'pool'; readonly fn: 'max' | 'sum'; readonly window: Window }
  | { readonly kind: 'reshape' }
  | { readonly kind: 'broadcast' }
  | { readonly kind: 'transpose'; readonly order: readonly number[] }
  | { readonly kind: 'slice'; readonly starts: readonly number[]; readonly steps: readonly number[] }
  | { readonly kind: 'concatenate'; readonly axis: number }
  /** The indices' axes replace `axis`. A negative index counts from the end. */
  | { readonly kind: 'gather'; readonly axis: number }
  /** The i32 positions of the largest elements on the last axis, largest first. NaN is largest; ties keep their order. */
  | { readonly kind: 'topIndices' }
  /** One of the three transforms of a convolution in blocks. The axes are height, then width. */
  | { readonly kind: 'winograd'; readonly stage: Stage; readonly axes: readonly [BlockAxis, BlockAxis] }
  /** Constant [...batch, ...depth, columns], times any scale for each column, as [...batch, panels, depth, panel]. */
  | { readonly kind: 'pack'; readonly batchRank: number };

export type OpOf<Kind extends Op['kind']> = Extract<Op, { kind: Kind }>;

/** A tensor in a subgraph: its type is known, and its elements are computed when the subgraph runs. */
export interface Value extends TensorType {
  /** @internal */
  readonly op: Op;
  /** @internal */
  readonly inputs: readonly Value[];
  /** @internal Whether it depends on no parameter. */
  readonly isConstant: boolean;
  /** @internal The name that the user gave to the operation that made it. */
  origin: string | undefined;
  /** @internal A small constant's elements, once evaluated. */
  folded: DataArray | undefined;
}

/** The compiler's word for a value together with the op that makes it. */
export type Node<Kind extends Op['kind'] = Op['kind']> = Value & { readonly op: OpOf<Kind> };

class GraphNode implements Value {
  declare readonly op: Op;
  declare readonly inputs: readonly Value[];
  declare readonly dtype: DataType;
  declare readonly shape: Shape;
  declare readonly isConstant: boolean;
  declare origin: string | undefined;
  declare folded: DataArray | undefined;

  constructor(op: Op, inputs: readonly Value[], dtype: DataType, shape: Shape) {
    let isConstant = op.kind !== 'parameter';
    for (const input of inputs) isConstant &&= input.isConstant;
    this.op = op;
    this.inputs = inputs;
    this.dtype = dtype;
    this.shape = shape;
    this.isConstant = isConstant;
    this.origin = undefined;
    this.folded = op.kind === 'constant' ? op.source.data : undefined;
  }
}

export function makeNode(op: Op, inputs: readonly Node[], dtype: DataType, shape: Shape): Node {
  const node = new GraphNode(op, inputs, dtype, shape);
  checkType(node, op.kind === 'map' ? op.fn : op.kind);
  return node;
}

/** The same op on other inputs. */
export function withInputs(node: Node, inputs: readonly Node[], shape = node.shape): Node {
  const copy = new GraphNode(node.op, inputs, node.dtype, shape);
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

/** Names `node` and what led to it, back to the nodes that have a name. */
export function setOrigin(node: Node, origin: string): void {
  const pending = [node];
  for (let next = pending.pop(); next; next = pending.pop()) {
    if (next.origin !== undefined || next.isConstant) continue;
    next.origin = origin;
    for (const input of next.inputs) pending.push(input);
  }
}

/** The nodes that `roots` depend on, inputs first. The inputs of a node that `isLeaf` accepts are not followed. */
export function sortNodes(roots: readonly Node[], isLeaf: (node: Node) => boolean): Node[] {
  const sorted: Node[] = [];
  const seen = new Set<Node>();
  // An explicit stack, because an unrolled recurrent network is deeper than the call stack.
  const stack: Node[] = [];
  const visited: number[] = [];
  const enter = (node: Node): void => {
    if (seen.has(node)) return;
    seen.add(node);
    stack.push(node);
    visited.push(isLeaf(node) ? node.inputs.length : 0);
  };
  for (const root of roots) {
    enter(root);
    while (stack.length > 0) {
      const top = stack.length - 1;
      const node = stack[top];
      if (visited[top] < node.inputs.length) {
        enter(node.inputs[visited[top]++]);
      } else {
        sorted.push(node);
        stack.pop();
        visited.pop();
      }
    }
  }
  return sorted;
}

/** What has to run for `results`, with each constant expression as one leaf. */
export const sortGraph = (results: readonly Node[]): Node[] => sortNodes(results, (node) => node.isConstant);
