// Winograd's minimal filtering. A block of outputs of a filter is `output · ((filter · taps) * (input · samples))`, which
// takes one multiplication for each of `block + taps - 1` points. The matrices are Toom and Cook's: they evaluate
// polynomials at these points and at infinity, and interpolate the product.
import type { Shape } from '@heddle/types';
import { range } from './shape.js';

/** One spatial axis of a convolution of stride 1, whose outputs are made `block` at a time. */
export interface WinogradAxis {
  readonly taps: number;
  readonly block: number;
  readonly before: number;
}

/**
 * Which transform. `input` and `filter` take an image, [batch, height, width, channels], into the Winograd domain:
 * [batch, blocks down, points down, points across, blocks across, channels]. `output` takes that back to an image.
 */
export type Stage = 'input' | 'filter' | 'output';

/** A transform's matrix. Each row gives one result. */
export type Matrix = readonly (readonly number[])[];

/**
 * The finite interpolation points, by the number of all points. They are near 1 in magnitude, which keeps their powers
 * and so the rounding errors small, and short in binary, which keeps them exact.
 */
const POINTS: Readonly<Record<number, readonly number[]>> = {
  4: [0, 1, -1],
  6: [0, 5 / 8, -5 / 8, 3 / 2, -3 / 2],
  8: [0, 1, -1, 1 / 2, -1 / 2, 2, -2],
};

export const pointsOf = ({ taps, block }: WinogradAxis): number => block + taps - 1;

/** The block lengths that there are matrices for. */
export function blocksFor(taps: number): number[] {
  if (taps === 1) return [1];
  return Object.keys(POINTS)
    .map((points) => Number(points) + 1 - taps)
    .filter((block) => block > 1);
}

/** The coefficients, lowest power first, of the polynomial with these roots. */
function withRoots(roots: readonly number[], length: number): number[] {
  const one = range(length).map((power): number => (power === 0 ? 1 : 0));
  return roots.reduce((product, root) => product.map((c, power) => (product[power - 1] ?? 0) - c * root), one);
}

export function matrixOf(stage: Stage, axis: WinogradAxis): Matrix {
  if (axis.taps === 1) return [[1]];
  const points = POINTS[pointsOf(axis)];
  const others = (j: number): number[] => points.toSpliced(j, 1);
  const atInfinity = (power: number, length: number): number => (power === length - 1 ? 1 : 0);
  switch (stage) {
    case 'input':
      return range(pointsOf(axis)).map((j) => withRoots(others(j), pointsOf(axis)));
    case 'filter': {
      const scales = points.map((point, j) => others(j).reduce((product, other) => product * (point - other), 1));
      const finite = points.map((point, j) => range(axis.taps).map((power) => point ** power / scales[j]));
      return [...finite, range(axis.taps).map((power) => atInfinity(power, axis.taps))];
    }
    case 'output':
      return range(axis.block).map((power) => [
        ...points.map((point) => point ** power),
        atInfinity(power, axis.block),
      ]);
  }
}

/**
 * Where the blocks are in a transform's input or output, along a spatial axis. Position `i` of block `b` is `b * step -
 * before + i`.
 */
export interface Side {
  /** The axis of the tensor that the blocks lie along, and the one that the positions in a block do. */
  readonly axes: readonly [blocks: number, positions: number];
  readonly step: number;
  readonly before: number;
  /** Positions from this one on do not exist, nor do negative ones. They read as zero and are not written. */
  readonly size: number;
}

/** The number of blocks along spatial axis 0 or 1, and the sides that a stage reads and writes. */
export function sidesOf(stage: Stage, axis: WinogradAxis, spatial: number, from: Shape, to: Shape) {
  const [imageShape, transformedShape] = stage === 'output' ? [to, from] : [from, to];
  const axes = spatial === 0 ? ([1, 2] as const) : ([4, 3] as const);
  const transformed: Side = { axes, step: 0, before: 0, size: pointsOf(axis) };
  const image: Side = {
    axes: [1 + spatial, 1 + spatial],
    step: axis.block,
    before: stage === 'input' ? axis.before : 0,
    size: imageShape[1 + spatial],
  };
  const [source, target] = stage === 'output' ? [transformed, image] : [image, transformed];
  return { blocks: transformedShape[axes[0]], source, target };
}

/** The positions of a block that exist, as a start and an end. */
export function extentOf({ step, before, size }: Side, block: number, length: number): [number, number] {
  const first = block * step - before;
  return [Math.max(-first, 0), Math.min(size - first, length)];
}

/** The distance from block to block, and from position to position, in a tensor with these strides. */
export function stridesOfSide({ axes, step }: Side, strides: readonly number[]): [blocks: number, positions: number] {
  return [strides[axes[0]] * (step || 1), strides[axes[1]]];
}
