import type { Shape } from '@heddle/types';

/** A tensor of floats in ordinary memory. */
export interface Floats {
  readonly dtype: 'f32';
  readonly shape: Shape;
  readonly data: Float32Array;
}

export const sizeOf = (shape: Shape): number => shape.reduce((a, b) => a * b, 1);

/** A copy whose axis `i` is the source's axis `order[i]`. */
export function transposed(source: Floats, order: readonly number[]): Floats {
  const shape = order.map((axis) => source.shape[axis]);
  const strides = order.map((axis) => sizeOf(source.shape.slice(axis + 1)));
  const data = new Float32Array(source.data.length);
  let to = 0;
  const copy = (axis: number, from: number): void => {
    const [length, stride] = [shape[axis], strides[axis]];
    if (axis < shape.length - 1) for (let i = 0; i < length; i++) copy(axis + 1, from + i * stride);
    else for (let i = 0; i < length; i++) data[to++] = source.data[from + i * stride];
  };
  copy(0, 0);
  return { dtype: 'f32', shape, data };
}
