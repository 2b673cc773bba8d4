// Loops for kernels to be written with. Each takes counts that are numbers, or that are only known at run time, and
// writes the least code that serves them. A *strip* is a fixed number of neighbouring positions of an axis, as in
// strip-mining.
import { type Dim, type Dims, exactDiv, isSize, roundUp, type Size, times } from '../graph/dim.js';
import type { Register } from './instructions.js';
import type { Int, KernelBuilder } from './kernel-builder.js';

/** Moves each pointer, in place, by `count` times its stride. */
export function advance(k: KernelBuilder, pointers: readonly Register[], strides: Dims, count: Dim = 1): void {
  pointers.forEach((pointer, i) => k.add(pointer, times(strides[i], count), pointer));
}

/** Moves each pointer, in place, by `index` times its stride. */
export function seek(k: KernelBuilder, pointers: readonly Register[], strides: Dims, index: Int): void {
  if (typeof index === 'number') return advance(k, pointers, strides, index);
  pointers.forEach((pointer, i) => {
    if (strides[i] !== 0) k.add(pointer, k.scale(index, strides[i]), pointer);
  });
}

export const scaleAll = (strides: Dims, factor: Dim): Dim[] => strides.map((stride) => times(stride, factor));

/** Runs `body` a number of times, which must be at least 1 if it is only known at run time. */
export function repeat(k: KernelBuilder, count: Int | Size, body: () => void): void {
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

/** Runs `body` and takes `step` from `left`, for as long as that is at least `least`. */
export function countDown(k: KernelBuilder, left: Register, least: number, step: number, body: () => void): void {
  const trip = (): void => {
    body();
    k.add(left, -step, left);
  };
  k.when(left, 'ge', least, () => k.doWhile(trip, left, 'ge', least));
}

/** Runs `body` with the pointers at each of `count` steps, and leaves them where they were. */
export function walk(
  k: KernelBuilder,
  count: Dim,
  pointers: readonly Register[],
  strides: Dims,
  body: () => void,
): void {
  if (count === 0 || count === 1) return repeat(k, count, body);
  repeat(k, count, () => {
    body();
    advance(k, pointers, strides);
  });
  advance(k, pointers, strides, times(count, -1));
}

/** The position of this work item in a grid, outermost axis first. */
export function locateItem(k: KernelBuilder, grid: Dims): Int[] {
  const position: Int[] = grid.map(() => 0);
  const outermost = grid.findIndex((size) => isSize(size) || size > 1);
  if (outermost < 0) return position;
  let rest = k.item();
  for (let axis = grid.length - 1; axis > outermost; axis--) {
    if (grid[axis] === 1) continue;
    const above = k.divide(rest, grid[axis]);
    position[axis] = k.add(rest, k.scale(above, times(grid[axis], -1)));
    rest = above;
  }
  position[outermost] = rest;
  return position;
}

/**
 * The length of strip number `strip`, when `total` positions are cut into strips of `size`. The last may be shorter.
 */
export function stripLength(k: KernelBuilder, strip: Int, size: number, total: Dim): Int {
  if (isSize(total)) return k.atMost(k.add(k.scale(k.set(strip), -size), total), size);
  if (typeof strip === 'number') return Math.min(size, total - strip * size);
  if (total % size === 0) return size;
  const length = k.set(size);
  k.when(strip, 'eq', Math.floor(total / size), () => k.set(total % size, length));
  return length;
}

/**
 * The work for some neighbouring positions. If their count is in a register, it is at most one `unit`, and `slot` tells
 * which unit of a whole step this would have been.
 */
type Body = (width: Int, slot: number) => void;

/** An axis of `total` positions, which is walked `width` at a time. */
interface Walk {
  readonly total: Dim;
  readonly width: number;
  /** If the total changes, what the whole steps leave is walked this many at a time. It divides `width`. */
  readonly unit?: number;
  /** Whether each of those units needs code of its own, because the body depends on its slot. */
  readonly usesSlots?: boolean;
}

/** Walks `left` positions, and leaves the pointers after the last unit. */
function walkCount(
  k: KernelBuilder,
  axis: Walk,
  left: Register,
  pointers: readonly Register[],
  stepStrides: Dims,
  body: Body,
): void {
  const { width, unit = 1 } = axis;
  countDown(k, left, width, width, () => {
    body(width, 0);
    advance(k, pointers, stepStrides);
  });
  if (width === 1) return;
  const unitStrides = stepStrides.map((stride) => exactDiv(stride, width / unit) as Dim);
  const walkUnit = (slot: number): void => {
    body(unit === 1 ? 1 : k.atMost(k.set(left), unit), slot);
    advance(k, pointers, unitStrides);
  };
  if (!axis.usesSlots) return countDown(k, left, 1, unit, () => walkUnit(0));
  for (let slot = 0; slot < width / unit; slot++) {
    k.when(left, 'ge', 1, () => {
      walkUnit(slot);
      k.add(left, -unit, left);
    });
  }
}

/**
 * Walks strip number `strip` of an axis. A strip is `steps` trips of `width` positions, and the axis's last trip may be
 * narrower. The pointers start at the axis's first position, and hold anything afterwards.
 */
export function walkStrip(
  k: KernelBuilder,
  axis: Walk & { readonly steps: number },
  strip: Int,
  pointers: readonly Register[],
  stepStrides: Dims,
  body: Body,
): void {
  const { total, width, steps } = axis;
  seek(k, pointers, scaleAll(stepStrides, steps), strip);
  if (isSize(total))
    return walkCount(k, axis, k.set(stripLength(k, strip, width * steps, total)), pointers, stepStrides, body);
  const whole = Math.floor(total / width);
  const lastBlock = Math.ceil(total / (width * steps)) - 1;
  const count = stripLength(k, strip, steps, whole);
  const walkWhole = (): void =>
    repeat(k, count, () => {
      body(width, 0);
      advance(k, pointers, stepStrides);
    });
  const rest = total % width;
  if (typeof strip === 'number') {
    walkWhole();
    if (rest > 0) body(rest, 0);
  } else if (whole === lastBlock * steps) {
    k.when(strip, 'lt', lastBlock, walkWhole, () => body(rest, 0));
  } else {
    walkWhole();
    if (rest > 0) k.when(strip, 'eq', lastBlock, () => body(rest, 0));
  }
}

/** Walks a whole axis, and leaves the pointers where they were. */
export function sweep(k: KernelBuilder, axis: Walk, pointers: readonly Register[], strides: Dims, body: Body): void {
  const { total, width, unit = 1 } = axis;
  if (isSize(total)) {
    walkCount(k, axis, k.set(total), pointers, scaleAll(strides, width), body);
    return advance(k, pointers, strides, times(roundUp(total, unit), -1));
  }
  if (total <= width) return body(total, 0);
  const whole = Math.floor(total / width);
  repeat(k, whole, () => {
    body(width, 0);
    advance(k, pointers, strides, width);
  });
  if (total % width > 0) body(total % width, 0);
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
