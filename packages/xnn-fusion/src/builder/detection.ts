// The steps of object detection.
import { optionChecker } from '@heddle/types';
import type { Dim } from '../graph/dim.js';
import { makeNode, type Value } from '../graph/node.js';
import * as primitive from '../graph/primitives.js';
import { equalLists, isAtLeast } from '../graph/scope.js';
import { invalid, showShape, showType } from '../graph/shape.js';
import { ceil, convert, div, greater, less, max, min, select } from './elementwise.js';
import { gather } from './indexing.js';
import { broadcast, concatenate, reshape, split } from './movement.js';
import { checkDims, checkFloat, checkList, checkValue, type Operand, sameType, widened } from './operands.js';
import { reduceProduct } from './reductions.js';
import { constant } from './values.js';

/** Options of `suppress`. */
export interface SuppressOptions {
  /** The most boxes to keep for each class. By default, all. */
  limit?: Dim;
  /** A box is dropped if its intersection over union with a better one is above this scalar. The default is 0. */
  overlap?: Operand;
  /** Only boxes whose scores are above this scalar take part. By default all do. */
  leastScore?: Operand;
}

const checkSuppressOptions = optionChecker<SuppressOptions>('suppress', {
  limit: true,
  overlap: true,
  leastScore: true,
});

/**
 * Non-maximum suppression of boxes [images, boxes, 4], each given by two opposite corners, with scores [images, classes,
 * boxes]. It gives the i32 [images, classes, limit]: the positions of the boxes that are kept, best first, and then -1.
 */
export function suppress(boxes: Value, scores: Value, options: SuppressOptions = {}): Value<'i32'> {
  checkSuppressOptions(options);
  const { limit, overlap = 0, leastScore } = options;
  const [corners, values] = [boxes, scores].map((x) => convert(checkFloat(x, 'suppress'), 'f32'));
  const [images, classes, count] = values.dims;
  if (values.dims.length !== 3 || !equalLists(corners.dims, [images, count, 4])) {
    invalid(`suppress: boxes of ${showShape(corners.dims)} do not suit scores of ${showShape(values.dims)}.`);
  }
  const asScalar = (x: Operand): Value => reshape(convert(sameType([x], 'suppress')[0], 'f32'), []);
  const [most] = checkDims(
    [limit === undefined || isAtLeast(limit, count) ? count : limit],
    1,
    0,
    'suppress: the limit',
  );
  const [first, second] = split(corners, 2, 2);
  const keys = primitive.map('orderKey', [values], 'i32');
  const ranks = leastScore === undefined ? keys : select(greater(values, asScalar(leastScore)), keys, -(2 ** 31));
  const inputs = [concatenate([min(first, second), max(first, second)], 2), ranks, asScalar(overlap)];
  return makeNode({ kind: 'suppress' }, inputs, 'i32', [images, classes, most]);
}

/** Options of `alignRegions`. */
export interface AlignRegionsOptions {
  /** The samples of a bin along each axis. By default there is one for each pixel that it spans. */
  samples?: number;
  /** `mean` (the default) averages a bin's samples. `max` takes the largest of their weighted corners. */
  mode?: 'mean' | 'max';
}

/** Along one axis of one bin. A region that is far larger than any picture would otherwise take hours. */
const MOST_SAMPLES = 4096;

const checkAlignRegionsOptions = optionChecker<AlignRegionsOptions>('alignRegions', { samples: true, mode: true });

/**
 * Pools regions of [batch, height, width, channels] into [regions, rows, columns, channels], by bilinear samples.
 * @param regions [regions, 4]: the top, left, height and width of each, in pixels.
 * @param images The image of each region. One outside the batch fails the run with `OUT_OF_RANGE`, as does a bin that
 * needs more than 4,096 samples along an axis.
 */
export function alignRegions<Type = never>(
  x: Value<Type>,
  regions: Value,
  images: Value,
  bins: readonly [rows: number, columns: number],
  options: AlignRegionsOptions = {},
): Value<Type> {
  checkAlignRegionsOptions(options);
  const { samples = 0, mode = 'mean' } = options;
  const what = 'alignRegions';
  const [[count], { dims }] = [checkValue(images, what).dims, checkFloat(x, what)];
  if (
    dims.length !== 4 ||
    dims.slice(1, 3).includes(0) ||
    images.dims.length !== 1 ||
    !equalLists(checkFloat(regions, what).dims, [count, 4])
  ) {
    invalid(
      `${what}: ${[x, regions, images].map(showType).join(', ')} are not a batch of pictures, [regions, 4] and [regions].`,
    );
  }
  checkList(bins, 2, 1, `${what}: the bins`);
  checkList([samples], 1, 0, `${what}: samples`);
  if (mode !== 'mean' && mode !== 'max') invalid(`${what}: the mode must be 'mean' or 'max', not ${mode}.`);
  return widened([x], (pixels) => {
    const [starts, extents] = split(convert(regions, 'f32'), 2, 1);
    const sizes = div(extents, constant(bins));
    const wanted =
      samples > 0 ? broadcast(primitive.scalar(samples, 'i32'), [count, 2]) : max(convert(ceil(sizes), 'i32'), 0);
    // Looking a number up refuses it if it is out of range.
    const checked = (length: Dim, values: Value): Value => gather(primitive.positionsUpTo(length), values);
    const image = checked(dims[0], select(less(images, 0), primitive.sizes([dims[0]], [], images.dtype), images));
    const counts = concatenate([reshape(image, [count, 1]), checked(MOST_SAMPLES + 1, max(wanted, 1))], 1);
    const inputs = [pixels, convert(concatenate([starts, sizes], 1), pixels.dtype), counts];
    const op = { kind: what, fn: mode === 'max' ? mode : 'sum' } as const;
    const pooled = makeNode(op, inputs, pixels.dtype, [count, ...bins, dims[3]]);
    const total = reshape(convert(reduceProduct(wanted, 1), pixels.dtype), [count, 1, 1, 1]);
    return select(greater(total, 0), mode === 'max' ? pooled : div(pooled, total), 0);
  });
}
