import type { Shape } from '@heddle/types';
import type { Node } from './node.js';
import { permute, sizeOf } from './shape.js';

/** Where a tensor's elements lie in a flat array, counted in elements. */
export interface Layout {
  readonly offset: number;
  readonly strides: readonly number[];
}

export function denseStrides(shape: Shape): number[] {
  const strides = shape.slice();
  for (let axis = shape.length - 1, stride = 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  return strides;
}

export function isDense(shape: Shape, strides: readonly number[]): boolean {
  for (let axis = shape.length - 1, stride = 1; axis >= 0; stride *= shape[axis--]) {
    if (shape[axis] !== 1 && strides[axis] !== stride) return false;
  }
  return true;
}

/** The strides that read a tensor as if it were broadcast to `rank` axes. An axis of size 1 gets the stride 0. */
export function broadcastStrides(shape: Shape, strides: readonly number[], rank: number): number[] {
  const result = [];
  for (let axis = shape.length - rank; axis < shape.length; axis++) {
    result.push(axis < 0 || shape[axis] === 1 ? 0 : strides[axis]);
  }
  return result;
}

/** The strides that read the same elements in the same order as `target`, if any do. */
export function reshapeStrides(shape: Shape, strides: readonly number[], target: Shape): number[] | undefined {
  if (sizeOf(shape) === 0) return denseStrides(target);
  const result = target.slice();
  let from = shape.length;
  // The source axes taken so far form one evenly strided run, of which `left` positions are not yet given out.
  let left = 1;
  let stride = 1;
  for (let axis = target.length - 1; axis >= 0; axis--) {
    while (left % target[axis] !== 0) {
      if (shape[--from] === 1) continue;
      if (left === 1) stride = strides[from];
      else if (strides[from] !== stride * left) return undefined;
      left *= shape[from];
    }
    result[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return result;
}

/** The layout of a view, given its input's. A reshape may have none, and then needs a copy. */
export function viewLayout(node: Node, { offset, strides }: Layout): Layout | undefined {
  const { op, inputs, shape } = node; // Not in the signature, since the shipped declarations leave out these fields.
  switch (op.kind) {
    case 'transpose':
      return { offset, strides: permute(strides, op.order) };
    case 'broadcast':
      return { offset, strides: broadcastStrides(inputs[0].shape, strides, shape.length) };
    case 'slice':
      return {
        offset: op.starts.reduce((sum, start, axis) => sum + start * strides[axis], offset),
        strides: strides.map((stride, axis) => stride * op.steps[axis]),
      };
    default: {
      const reshaped = reshapeStrides(inputs[0].shape, strides, shape);
      return reshaped && { offset, strides: reshaped };
    }
  }
}

/** One loop of a nest, with each operand's stride along it. */
export interface Axis {
  readonly size: number;
  readonly strides: readonly number[];
}

export function axesOf(shape: Shape, operands: readonly (readonly number[])[]): Axis[] {
  return shape.map((size, axis) => ({ size, strides: operands.map((strides) => strides[axis]) }));
}

/** Drops axes of size 1, and joins neighbours that every operand steps through evenly. */
export function mergeAxes(axes: readonly Axis[]): Axis[] {
  const merged: Axis[] = [];
  for (const axis of axes) {
    if (axis.size === 1) continue;
    const outer = merged.at(-1);
    if (outer?.strides.every((stride, i) => stride === axis.strides[i] * axis.size)) {
      merged[merged.length - 1] = { size: outer.size * axis.size, strides: axis.strides };
    } else {
      merged.push(axis);
    }
  }
  return merged;
}
