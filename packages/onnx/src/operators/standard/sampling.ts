// Operators that read an image at coordinates which are themselves data, and those that make or undo such grids.
import { sizeOf } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';
import { invalid, showList, unimplemented } from '../../errors.js';
import { choice, flag, int, ints, optional } from '../attributes.js';
import { form } from '../operator.js';
import { inWideFloats } from '../support/floats.js';
import { integersOf } from '../support/shape-inputs.js';
import { padRank, range, sliceAxis, spatialAxes } from '../support/shapes.js';
import { checkTableLength, iota } from '../support/tables.js';
import { resolveWindow, type Window } from '../support/window.js';

interface Sampling {
  readonly mode: 'linear' | 'nearest' | 'cubic';
  readonly padding: 'zeros' | 'border' | 'reflection';
  readonly alignCorners: boolean;
}

/** Limits the taps of a sample over all axes together, since each combination of taps becomes a gather of its own. */
const MAX_TAPS = 256;

/** The whole coordinates that contribute to a sample at `at`, and their weights. */
function tapsAround(g: Subgraph, at: Value, mode: Sampling['mode']): { at: Value; weight?: Value }[] {
  if (mode === 'nearest') return [{ at: g.round(at) }];
  const low = g.floor(at);
  const t = g.sub(at, low);
  const rest = g.sub(1, t);
  // Cubic convolution with a = -0.75, within one element and between one and two.
  const near = (d: Value): Value => g.add(g.mul(g.sub(g.mul(d, 1.25), 2.25), g.square(d)), 1);
  const far = (beyond: Value, left: Value): Value => g.mul(g.mul(beyond, -0.75), g.square(left));
  const weights = mode === 'linear' ? [rest, t] : [far(t, rest), near(t), near(rest), far(rest, t)];
  return weights.map((weight, i) => ({ at: g.add(low, i + 1 - weights.length / 2), weight }));
}

/** The i32 position that a whole coordinate stands for, always on the axis. */
function positionOf(g: Subgraph, at: Value, length: number, { padding, alignCorners }: Sampling): Value {
  if (padding === 'reflection' && length > 1) {
    const period = 2 * (alignCorners ? length - 1 : length);
    const phase = g.sub(at, g.mul(g.floor(g.div(at, period)), period));
    at = g.min(phase, g.sub(alignCorners ? period : period - 1, phase));
  }
  return g.convert(g.clamp(at, 0, length - 1), 'i32');
}

/**
 * Reads [batch, channels, ...spatial] and gives [batch, ...points, channels].
 * @param coordinates For each spatial axis, a [batch, ...points] in elements.
 */
function sample(g: Subgraph, x: Value, coordinates: readonly Value[], sampling: Sampling): Value {
  const [batch, channels, ...lengths] = x.shape;
  const rank = coordinates[0].shape.length;
  if (lengths.includes(0)) invalid(`there is nothing to sample in ${showList(x.shape)}.`);
  const taps = coordinates.map((at) => tapsAround(g, at, sampling.mode));
  if (sizeOf(taps.map(({ length }) => length)) > MAX_TAPS) {
    unimplemented(`${sampling.mode} sampling over ${lengths.length} axes is not supported.`);
  }
  const rows = g.reshape(g.transpose(x, [0, ...spatialAxes(x.shape), 1]), [batch * sizeOf(lengths), channels]);
  const overChannels = (y: Value): Value => padRank(g, y, rank + 1);
  const read = (axis: number, row: Value): Value => {
    if (axis === lengths.length) return g.gather(rows, row);
    const length = lengths[axis];
    const terms = taps[axis].map(({ at, weight }) => {
      const position = positionOf(g, at, length, sampling);
      let term = read(axis + 1, g.add(g.mul(row, length), position));
      if (sampling.padding === 'zeros') {
        term = g.select(overChannels(g.equal(g.convert(position, at.dtype), at)), term, 0);
      }
      return weight ? g.mul(term, overChannels(weight)) : term;
    });
    return terms.reduce((a, b) => g.add(a, b));
  };
  return read(0, padRank(g, iota(g, batch), rank));
}

const channelsFirst = (g: Subgraph, y: Value): Value =>
  g.transpose(y, [0, y.shape.length - 1, ...range(y.shape.length - 1).slice(1)]);

const modeNames = {
  bilinear: 'linear',
  linear: 'linear',
  nearest: 'nearest',
  bicubic: 'cubic',
  cubic: 'cubic',
} as const;

export const GridSample = form({
  since: 16,
  inputs: 2,
  attributes: {
    // Opset 20 dropped the "bi" from the names.
    mode: choice('linear', 'nearest', 'cubic', 'bilinear', 'bicubic'),
    padding_mode: choice('zeros', 'border', 'reflection'),
    align_corners: flag(false),
  },
  lower(g, [x, grid], { mode, padding_mode: padding, align_corners: alignCorners }) {
    const count = spatialAxes(x.shape).length;
    if (grid.shape.length !== count + 2 || grid.shape[0] !== x.shape[0] || grid.shape[count + 1] !== count) {
      invalid(`a grid of ${showList(grid.shape)} does not suit an input of ${showList(x.shape)}.`);
    }
    return inWideFloats(g, [x, grid], (x, grid) => {
      // The grid lists the innermost axis first, and runs from -1 to 1.
      const coordinates = x.shape.slice(2).map((length, i) => {
        const unit = g.add(g.reshape(sliceAxis(g, grid, count + 1, count - 1 - i, 1), grid.shape.slice(0, -1)), 1);
        return alignCorners ? g.mul(unit, (length - 1) / 2) : g.mul(g.sub(g.mul(unit, length), 1), 0.5);
      });
      return channelsFirst(g, sample(g, x, coordinates, { mode: modeNames[mode], padding, alignCorners }));
    });
  },
});

export const AffineGrid = form({
  since: 20,
  inputs: 2,
  shapeInputs: [1],
  attributes: { align_corners: flag(false) },
  lower(g, [theta, size], { align_corners: alignCorners }) {
    const sizes = integersOf(g, size);
    const [batch, , ...lengths] = sizes;
    const count = lengths.length;
    if (String(theta.shape) !== String([batch, count, count + 1]) || lengths.some((length) => length < 0)) {
      invalid(`theta of ${showList(theta.shape)} does not suit a size of ${showList(sizes)}.`);
    }
    return inWideFloats(g, [theta], (theta) => {
      const columns = g
        .split(theta, count + 1, 2)
        .map((part) => g.reshape(part, [batch, ...lengths.map(() => 1), count]));
      return lengths.reduce((grid, length, i) => {
        const units = range(checkTableLength(length)).map((at) =>
          alignCorners ? (2 * at) / Math.max(length - 1, 1) - 1 : (2 * at + 1) / length - 1,
        );
        const along = padRank(g, g.constant(units, undefined, theta.dtype), count + 1 - i);
        return g.add(grid, g.mul(along, columns[count - 1 - i]));
      }, columns[count]);
    });
  },
});

const stepAttributes = { pads: optional(ints), strides: optional(ints), dilations: optional(ints) };

/** How many places a window takes along each spatial axis. */
function placesOf(lengths: readonly number[], sizes: readonly number[], window: Window): number[] {
  const { strides, dilations, padding } = window;
  const places = lengths.map(
    (length, i) =>
      Math.floor((length + padding[i][0] + padding[i][1] - (sizes[i] - 1) * dilations[i] - 1) / strides[i]) + 1,
  );
  if (
    [...places, ...sizes, ...strides, ...dilations].some((n) => n < 1) ||
    [...lengths, ...padding.flat()].some((n) => n < 0)
  ) {
    invalid(`a window of ${showList(sizes)} does not fit ${showList(lengths)} with these pads, strides and dilations.`);
  }
  return places;
}

export const DeformConv = form({
  since: 19,
  inputs: [3, 5],
  attributes: {
    ...stepAttributes,
    kernel_shape: optional(ints),
    group: optional(int, 1),
    offset_group: optional(int, 1),
  },
  lower(g, inputs, attributes) {
    const [batch, channels, ...lengths] = inputs[0].shape;
    const [filters, perGroup, ...sizes] = inputs[1].shape;
    const window = resolveWindow(inputs[0].shape, sizes, { ...attributes, auto_pad: 'NOTSET' });
    const places = placesOf(lengths, sizes, window);
    const [fields, taps, points, count] = [attributes.offset_group, sizeOf(sizes), sizeOf(places), sizes.length];
    if (fields < 1 || channels % fields !== 0)
      invalid(`${channels} channels do not divide into ${fields} offset groups.`);
    const expect = (name: string, given: readonly number[] | undefined, wanted: readonly number[]): void => {
      if (given && String(given) !== String(wanted))
        invalid(`${name} must be ${showList(wanted)}, not ${showList(given)}.`);
    };
    expect('kernel_shape', attributes.kernel_shape, sizes);
    expect('the shape of offset', inputs[2].shape, [batch, fields * taps * count, ...places]);
    expect('the shape of mask', inputs[4]?.shape, [batch, fields * taps, ...places]);

    return inWideFloats(g, inputs, (x, weights, offset, bias, mask) => {
      // Each offset group is sampled as an image of its own, at [points, taps].
      const images = batch * fields;
      const offsets = g.transpose(g.reshape(offset, [images, taps, count, points]), [2, 0, 3, 1]);
      const coordinates = g.split(offsets, count).map((shift, i) => {
        const along = (shape: readonly number[], step: number): Value => {
          const steps = padRank(g, g.mul(g.convert(iota(g, shape[i]), x.dtype), step), count - i);
          return g.reshape(g.broadcast(steps, shape), [sizeOf(shape)]);
        };
        const origins = g.sub(padRank(g, along(places, window.strides[i]), 2), window.padding[i][0]);
        return g.add(g.add(origins, along(sizes, window.dilations[i])), g.reshape(shift, [images, points, taps]));
      });
      const grouped = g.reshape(x, [images, channels / fields, ...lengths]);
      let patches = sample(g, grouped, coordinates, { mode: 'linear', padding: 'zeros', alignCorners: false });
      if (mask) patches = g.mul(patches, g.transpose(g.reshape(mask, [images, taps, points, 1]), [0, 2, 1, 3]));
      const joined = g.transpose(g.reshape(patches, [batch, fields, points, taps, channels / fields]), [0, 2, 3, 1, 4]);
      const filter = g.transpose(g.reshape(weights, [filters, perGroup, 1, taps]), [2, 3, 1, 0]);
      const sums = g.convolution(g.reshape(joined, [batch, points, taps, channels]), filter, {
        groups: attributes.group,
      });
      const y = g.reshape(sums, [batch, ...places, filters]);
      return channelsFirst(g, bias ? g.add(y, g.reshape(bias, [filters])) : y);
    });
  },
});

export const Col2Im = form({
  since: 18,
  inputs: 3,
  shapeInputs: [1, 2],
  attributes: stepAttributes,
  lower(g, [x, imageShape, blockShape], attributes) {
    const [lengths, sizes] = [integersOf(g, imageShape), integersOf(g, blockShape)];
    const window = resolveWindow([1, 1, ...lengths], sizes, { ...attributes, auto_pad: 'NOTSET' });
    const places = placesOf(lengths, sizes, window);
    const [batch, channels] = [x.shape[0], x.shape[1] / sizeOf(sizes)];
    if (x.shape.length !== 3 || !Number.isInteger(channels) || x.shape[2] !== sizeOf(places)) {
      invalid(`${showList(x.shape)} does not hold ${sizeOf(places)} blocks of ${showList(sizes)}.`);
    }
    // Each axis becomes [tap, place]. A position then sums what each tap put there, or an added zero.
    const order = [0, ...sizes.flatMap((_, i) => [1 + i, 1 + sizes.length + i])];
    const paired = g.transpose(g.reshape(x, [batch * channels, ...sizes, ...places]), order);
    const merged = g.reshape(paired, [batch * channels, ...sizes.map((size, i) => size * places[i])]);
    const image = lengths.reduce((y, length, i) => {
      const sources = new Int32Array(checkTableLength(sizes[i] * length)).map((_, n) => {
        const tap = Math.floor(n / length);
        const place = ((n % length) + window.padding[i][0] - tap * window.dilations[i]) / window.strides[i];
        return Number.isInteger(place) && place >= 0 && place < places[i] ? tap * places[i] + place : y.shape[1 + i];
      });
      const padded = g.pad(
        y,
        y.shape.map((_, axis) => [0, axis === 1 + i ? 1 : 0]),
      );
      return g.reduceSum(g.gather(padded, g.constant(sources, [sizes[i], length]), 1 + i), 1 + i);
    }, merged);
    return g.reshape(image, [batch, channels, ...lengths]);
  },
});
