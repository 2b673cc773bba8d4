// The operators of object detection.
import type { TensorData } from '@heddle/types';
import { dim, type Subgraph, type Value } from '@heddle/xnn-fusion';
import { invalid, outOfRange, showList } from '../../errors.js';
import { zeros } from '../../tensor-data.js';
import { choice, flag, float, int, ints, optional } from '../attributes.js';
import { form, hostForm } from '../operator.js';
import { floatsIn, given, narrow } from '../support/host-tensors.js';
import { coordinatesOf, layoutOf } from '../support/positions.js';
import { sizeIn } from '../support/shape-inputs.js';
import { clamp, range, reverse, sliceAxis } from '../support/shapes.js';
import { sizedForm } from '../support/sized-form.js';
import { checkTableLength } from '../support/tables.js';
import { channelsLast } from '../support/window.js';

// Coordinates are rounded to f32, as other runtimes do, because the rounding decides on which side of a bin's edge they
// fall.
const f32 = Math.fround;

type Span = readonly [low: number, high: number];

/** An optional input without elements counts as left out. */
const scalarIn = (g: Subgraph, x: Value | undefined): Value | undefined =>
  x && !x.dims.includes(0) ? g.slice(g.reshape(x, [dim.product(x.dims)]), [0], [1]) : undefined;

function cornersOf(g: Subgraph, boxes: Value): Value {
  const [centres, sizes] = g.split(boxes, 2, -1);
  return g.concatenate([g.sub(centres, g.mul(sizes, 0.5)), g.add(centres, g.mul(sizes, 0.5))], -1);
}

export const NonMaxSuppression = sizedForm({
  since: 10,
  inputs: [2, 5],
  shapeInputs: [2],
  attributes: { center_point_box: flag(false) },
  finds: 3,
  search(g, [boxes, scores, ...settings], { center_point_box: centred }) {
    const [most, overlap = g.scalar(0), leastScore] = [0, 1, 2].map((i) => scalarIn(g, settings[i]));
    const limit = most ? dim.max(sizeIn(g, most, 'max_output_boxes_per_class'), 0) : 0;
    const kept = g.suppress(centred ? cornersOf(g, boxes) : boxes, scores, { limit, overlap, leastScore });
    const { count, positions } = g.nonZero(g.greaterEqual(kept, 0));
    // iou_threshold may be known only at run time. A bad one is passed to `collect` as a count of -1, which throws.
    const isSound = g.and(g.greaterEqual(overlap, 0), g.lessEqual(overlap, 1));
    return [g.select(isSound, count, -1), positions, layoutOf(g, kept.dims), g.reshape(kept, positions.dims)];
  },
  collect(g, count, [all, layout, kept]) {
    if (!dim.isAtLeast(count, 0)) invalid('iou_threshold must be from 0 to 1.');
    const positions = g.slice(all, [0], [count]);
    const rows = [
      sliceAxis(g, coordinatesOf(g, positions, layout), 0, 0, 2),
      g.reshape(g.gather(kept, positions), [1, count]),
    ];
    return g.convert(g.transpose(g.concatenate(rows)), 'i64');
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

const roiAlign = (since: number, transformation: ReturnType<typeof choice<'half_pixel' | 'output_half_pixel'>>) =>
  form({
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
    lower(g, [x, rois, images], attributes) {
      if (!dim.equalLists(rois.dims, [...images.dims, 4]))
        invalid(`rois must be ${showList([...images.dims, 4])}, not ${showList(rois.dims)}.`);
      const isAligned = attributes.coordinate_transformation_mode === 'half_pixel';
      const corners = g.sub(g.mul(g.convert(rois, 'f32'), attributes.spatial_scale), isAligned ? 0.5 : 0);
      // A corner is given as x and then y.
      const [starts, ends] = g.split(corners, 2, 1).map((corner) => reverse(g, corner, 1));
      const extents = g.max(g.sub(ends, starts), isAligned ? -Infinity : 1);
      const options = {
        samples: Math.max(attributes.sampling_ratio, 0),
        mode: attributes.mode === 'max' ? 'max' : 'mean',
      } as const;
      return channelsLast(g, x, (x) =>
        g.alignRegions(
          x,
          g.concatenate([starts, extents], 1),
          images,
          [attributes.output_height, attributes.output_width],
          options,
        ),
      );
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
