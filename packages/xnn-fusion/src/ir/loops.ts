import type { Register } from './instructions.js';
import type { Int, KernelBuilder } from './kernel-builder.js';

/** Moves each pointer, in place, by `times` its stride. */
export function advance(k: KernelBuilder, pointers: readonly Register[], strides: readonly number[], times = 1): void {
  pointers.forEach((pointer, i) => k.add(pointer, strides[i] * times, pointer));
}

/** Moves each pointer, in place, by `index` times its stride. */
export function seek(k: KernelBuilder, pointers: readonly Register[], strides: readonly number[], index: Int): void {
  if (typeof index === 'number') return advance(k, pointers, strides, index);
  pointers.forEach((pointer, i) => {
    if (strides[i] !== 0) k.add(pointer, k.scale(index, strides[i]), pointer);
  });
}

/** Runs `body` a number of times, which must be at least 1 if it is only known at run time. */
export function repeat(k: KernelBuilder, count: Int, body: () => void): void {
  if (count === 0) return;
  if (count === 1) return body();
  const left = k.set(count);
  k.doWhile(
    () => {
      body();
      k.add(left, -1, left);
    },
    left,
    'ne',
    0,
  );
}

/** Runs `body` with the pointers at each of `count` steps, and leaves them where they were. */
export function walk(
  k: KernelBuilder,
  count: number,
  pointers: readonly Register[],
  strides: readonly number[],
  body: () => void,
): void {
  if (count <= 1) return repeat(k, count, body);
  repeat(k, count, () => {
    body();
    advance(k, pointers, strides);
  });
  advance(k, pointers, strides, -count);
}

/** The position of this work item in a grid, outermost axis first. */
export function locateItem(k: KernelBuilder, grid: readonly number[]): Int[] {
  const position: Int[] = grid.map(() => 0);
  const outermost = grid.findIndex((size) => size > 1);
  if (outermost < 0) return position;
  let rest = k.item();
  for (let axis = grid.length - 1; axis > outermost; axis--) {
    if (grid[axis] === 1) continue;
    const above = k.divide(rest, grid[axis]);
    position[axis] = k.add(rest, k.scale(above, -grid[axis]));
    rest = above;
  }
  position[outermost] = rest;
  return position;
}

/** The length of block number `block`, when `total` is cut into blocks of `size`. */
export function blockLength(k: KernelBuilder, block: Int, size: number, total: number): Int {
  if (typeof block === 'number') return Math.min(size, total - block * size);
  if (total % size === 0) return size;
  const length = k.set(size);
  k.when(block, 'eq', Math.floor(total / size), () => k.set(total % size, length));
  return length;
}

/**
 * Walks block number `block` of an axis of `total` positions, `width` at a time; the axis's last step may be narrower.
 * A block is `steps` steps long. The pointers start at the axis's first position, and are left anywhere.
 */
export function walkBlock(
  k: KernelBuilder,
  { total, width, steps }: { total: number; width: number; steps: number },
  block: Int,
  pointers: readonly Register[],
  stepStrides: readonly number[],
  body: (width: number) => void,
): void {
  const whole = Math.floor(total / width);
  const lastBlock = Math.ceil(total / (width * steps)) - 1;
  seek(
    k,
    pointers,
    stepStrides.map((stride) => stride * steps),
    block,
  );
  const count = blockLength(k, block, steps, whole);
  const walkWhole = (): void =>
    repeat(k, count, () => {
      body(width);
      advance(k, pointers, stepStrides);
    });
  const rest = total % width;
  if (typeof block === 'number') {
    walkWhole();
    if (rest > 0) body(rest);
  } else if (whole === lastBlock * steps) {
    k.when(block, 'lt', lastBlock, walkWhole, () => body(rest));
  } else {
    walkWhole();
    if (rest > 0) k.when(block, 'eq', lastBlock, () => body(rest));
  }
}

/** Walks a whole axis of `total` positions, `width` at a time and then the rest, and leaves the pointers where they were. */
export function sweep(
  k: KernelBuilder,
  total: number,
  width: number,
  pointers: readonly Register[],
  strides: readonly number[],
  body: (width: number) => void,
): void {
  if (total <= width) return body(total);
  const whole = Math.floor(total / width);
  repeat(k, whole, () => {
    body(width);
    advance(k, pointers, strides, width);
  });
  if (total % width > 0) body(total % width);
  advance(k, pointers, strides, -whole * width);
}

/** Writes `body` once for each run of an axis, and runs the one that `position` is in. A run stops before its `end`. */
export function pickRun<Run extends { readonly end: number }>(
  k: KernelBuilder,
  position: Int,
  [run, ...later]: readonly Run[],
  body: (run: Run) => void,
): void {
  if (later.length === 0) return body(run);
  k.when(
    position as Register,
    'lt',
    run.end,
    () => body(run),
    () => pickRun(k, position, later, body),
  );
}
