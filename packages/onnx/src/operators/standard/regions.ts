// The operators of object detection. How much work a box takes depends on its data, so they run in JavaScript.
import type { TensorData } from '@heddle/types';
import { invalid, outOfRange, showList } from '../../errors.js';
import { zeros } from '../../tensor-data.js';
import { choice, flag, float, int, ints, optional } from '../attributes.js';
import { hostForm } from '../operator.js';
import { elementsIn, floatsIn, given, int64s, integersIn, narrow, widen } from '../support/host-tensors.js';
import { clamp, range } from '../support/shapes.js';
import { checkTableLength } from '../support/tables.js';

// Coordinates are worked out in f32, as other runtimes do: it decides the cases that lie on a threshold.
const f32 = Math.fround;

type Span = readonly [low: number, high: number];
type Box = readonly [Span, Span];

function boxAt(boxes: ArrayLike<number>, at: number, centred: boolean): Box {
  const span = (a: number, b: number): Span =>
    centred ? [f32(a - b / 2), f32(a + b / 2)] : [Math.min(a, b), Math.max(a, b)];
  return [span(boxes[at], boxes[at + 2]), span(boxes[at + 1], boxes[at + 3])];
}

const areaOf = ([y, x]: Box): number => f32(f32(y[1] - y[0]) * f32(x[1] - x[0]));
const overlapOf = (a: Span, b: Span): number => f32(Math.max(Math.min(a[1], b[1]) - Math.max(a[0], b[0]), 0));

function intersectionOverUnion(a: Box, b: Box): number {
  const shared = f32(overlapOf(a[0], b[0]) * overlapOf(a[1], b[1]));
  return shared > 0 ? f32(shared / f32(f32(areaOf(a) + areaOf(b)) - shared)) : 0;
}

const firstOf = (x: TensorData | undefined): number | undefined =>
  x?.data.length ? Number(elementsIn(widen(x))[0]) : undefined;

export const NonMaxSuppression = hostForm({
  since: 10,
  inputs: [2, 5],
  attributes: { center_point_box: flag(false) },
  compute(inputs, { center_point_box: centred }) {
    const [boxesInput, scoresInput] = given(inputs);
    const [batch, classes, count] = scoresInput.shape;
    if (scoresInput.shape.length !== 3 || String(boxesInput.shape) !== String([batch, count, 4])) {
      invalid(`boxes of ${showList(boxesInput.shape)} do not suit scores of ${showList(scoresInput.shape)}.`);
    }
    const [boxes, scores] = [floatsIn(boxesInput, 'boxes'), floatsIn(scoresInput, 'scores')];
    const [most = 0, overlap = 0, least] = inputs.slice(2).map(firstOf);
    if (!(overlap >= 0 && overlap <= 1)) invalid(`iou_threshold must be from 0 to 1, not ${overlap}.`);
    const selected: number[] = [];
    for (let row = 0; row < batch * classes && count > 0; row++) {
      const image = Math.floor(row / classes);
      const own = scores.subarray(row * count, (row + 1) * count);
      const candidates: number[] = [];
      for (let i = 0; i < count; i++) if (least === undefined || own[i] > least) candidates.push(i);
      const kept: Box[] = [];
      for (const i of candidates.sort((a, b) => own[b] - own[a])) {
        if (kept.length >= most) break;
        const box = boxAt(boxes, (image * count + i) * 4, centred);
        if (kept.some((better) => intersectionOverUnion(better, box) > overlap)) continue;
        kept.push(box);
        selected.push(image, row % classes, i);
      }
    }
    return int64s(selected, [selected.length / 3, 3]);
  },
});

/** Pools one channel, which begins at `plane`, over one bin of a region. */
type BinPool = (pixels: ArrayLike<number>, plane: number, row: number, column: number) => number;

/** Gives [regions, channels, rows, columns], from the image and the pool that `prepare` gives for each region. */
function poolRegions(
  x: TensorData,
  [regions, rows, columns]: readonly number[],
  prepare: (region: number) => [image: number, pool: BinPool],
): TensorData {
  const [batch, channels, height, width] = x.shape;
  if (x.shape.length !== 4 || height * width === 0) {
    invalid(`the input must be [batch, channels, height, width], not ${showList(x.shape)}.`);
  }
  if (rows < 1 || columns < 1) invalid(`a region cannot be pooled to ${rows} by ${columns}.`);
  const pixels = floatsIn(x, 'the input');
  const y = zeros(x.dtype === 'f64' ? 'f64' : 'f32', [regions, channels, rows, columns]);
  const results = floatsIn(y, 'the output');
  for (let region = 0, at = 0; at < results.length; region++) {
    const [image, pool] = prepare(region);
    if (!(image >= 0 && image < batch)) outOfRange(`region ${region} is of image ${image}, in a batch of ${batch}.`);
    for (let channel = 0; channel < channels; channel++) {
      const plane = (image * channels + channel) * height * width;
      for (let row = 0; row < rows; row++) {
        for (let column = 0; column < columns; column++) results[at++] = pool(pixels, plane, row, column);
      }
    }
  }
  return narrow(y, x.dtype);
}

/** The positions along one axis that a bin reads, with their weights, and how many samples they stand for. */
interface Taps {
  readonly positions: number[];
  readonly weights: number[];
  readonly samples: number;
}

function binTaps(start: number, extent: number, bins: number, ratio: number, length: number): Taps[] {
  const size = f32(extent / bins);
  const samples = Math.max(ratio > 0 ? ratio : Math.ceil(size), 0);
  checkTableLength(samples * bins);
  return range(bins).map((bin) => {
    const taps: Taps = { positions: [], weights: [], samples };
    for (let i = 0; i < samples; i++) {
      const wanted = f32(f32(start + f32(bin * size)) + f32(f32((i + 0.5) * size) / samples));
      const share = wanted < -1 || wanted > length ? 0 : 1;
      const at = clamp(wanted, 0, length - 1);
      taps.positions.push(Math.floor(at), Math.ceil(at));
      taps.weights.push(share * (1 - (at % 1)), share * (at % 1));
    }
    return taps;
  });
}

const roiAlign = (since: number, transformation: ReturnType<typeof choice<'half_pixel' | 'output_half_pixel'>>) =>
  hostForm({
    since,
    inputs: 3,
    attributes: {
      coordinate_transformation_mode: transformation,
      mode: choice('avg', 'max'),
      output_height: optional(int, 1),
      output_width: optional(int, 1),
      sampling_ratio: optional(int, 0),
      spatial_scale: optional(float, 1),
    },
    compute(inputs, attributes) {
      const [x, rois, batchIndices] = given(inputs);
      const [corners, images] = [floatsIn(rois, 'rois'), integersIn(batchIndices, 'batch_indices')];
      if (String(rois.shape) !== String([images.length, 4])) {
        invalid(`rois must be [${images.length}, 4], not ${showList(rois.shape)}.`);
      }
      const aligned = attributes.coordinate_transformation_mode === 'half_pixel';
      const isMax = attributes.mode === 'max';
      const [, , height, width] = x.shape;
      const tapsFrom = (at: number, bins: number, length: number): Taps[] => {
        const [start, end] = [at, at + 2].map((i) =>
          f32(f32(corners[i] * attributes.spatial_scale) - (aligned ? 0.5 : 0)),
        );
        if (!Number.isFinite(end - start)) invalid(`a region runs from ${start} to ${end}.`);
        return binTaps(
          start,
          Math.max(f32(end - start), aligned ? -Infinity : 1),
          bins,
          attributes.sampling_ratio,
          length,
        );
      };
      return poolRegions(x, [images.length, attributes.output_height, attributes.output_width], (region) => {
        const rows = tapsFrom(4 * region + 1, attributes.output_height, height);
        const columns = tapsFrom(4 * region, attributes.output_width, width);
        const pool: BinPool = (pixels, plane, row, column) => {
          const down = rows[row];
          const { positions, weights, samples } = columns[column];
          if (samples * down.samples === 0) return 0;
          // The maximum is over the weighted corners of each sample, not over the samples.
          let result = isMax ? -Infinity : 0;
          for (let i = 0; i < down.positions.length; i++) {
            const line = plane + down.positions[i] * width;
            for (let j = 0; j < positions.length; j++) {
              const term = down.weights[i] * weights[j] * pixels[line + positions[j]];
              result = isMax ? Math.max(result, term) : result + term;
            }
          }
          return isMax ? result : result / (samples * down.samples);
        };
        return [images[region], pool];
      });
    },
  });

export const RoiAlign = [
  roiAlign(10, choice('output_half_pixel')),
  roiAlign(16, choice('half_pixel', 'output_half_pixel')),
];

export const MaxRoiPool = hostForm({
  since: 1,
  inputs: 2,
  attributes: { pooled_shape: ints, spatial_scale: optional(float, 1) },
  compute(inputs, { pooled_shape: bins, spatial_scale: scale }) {
    const [x, rois] = given(inputs);
    if (bins.length !== 2) invalid(`pooled_shape must have 2 entries, and it is ${showList(bins)}.`);
    if (rois.shape.length !== 2 || rois.shape[1] !== 5)
      invalid(`rois must be [regions, 5], not ${showList(rois.shape)}.`);
    const fields = floatsIn(rois, 'rois');
    const [, , height, width] = x.shape;
    const pixelAt = (i: number): number => Math.sign(fields[i] * scale) * Math.round(Math.abs(f32(fields[i] * scale)));
    const spansFrom = (at: number, count: number, length: number): Span[] => {
      const size = f32(Math.max(pixelAt(at + 2) - pixelAt(at) + 1, 1) / count);
      const edge = (offset: number): number => clamp(pixelAt(at) + offset, 0, length);
      return range(checkTableLength(count)).map((i) => [
        edge(Math.floor(f32(i * size))),
        edge(Math.ceil(f32((i + 1) * size))),
      ]);
    };
    return poolRegions(x, [rois.shape[0], ...bins], (region) => {
      const [rows, columns] = [spansFrom(5 * region + 2, bins[0], height), spansFrom(5 * region + 1, bins[1], width)];
      const pool: BinPool = (pixels, plane, row, column) => {
        const [[top, bottom], [left, right]] = [rows[row], columns[column]];
        let most = top < bottom && left < right ? -Infinity : 0;
        for (let i = top; i < bottom; i++) {
          for (let j = left; j < right; j++) most = Math.max(most, pixels[plane + i * width + j]);
        }
        return most;
      };
      return [Math.trunc(fields[5 * region]), pool];
    });
  },
});
