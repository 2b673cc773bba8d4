// Turns a picture into the tensor that an input's shape asks for.
import type { Tensor } from '@heddle/onnx';
import sharp from 'sharp';
import { invalid, messageOf } from '../errors.js';
import type { NumberPort } from '../feeds/ports.js';
import type { PictureFlags } from '../flags.js';
import { showShape } from '../print/figures.js';
import { checkSize, isFloat, toTensor } from './elements.js';

const FITS = { stretch: 'fill', crop: 'cover', pad: 'contain' } as const;
/** The weights of red, green and blue in grey, as Pillow and OpenCV have them. */
const LUMA = [0.299, 0.587, 0.114];

interface Layout {
  /** A letter of "nchw" for each axis. */
  readonly axes: string;
  readonly batch: number;
  readonly channels: number;
  readonly height: number | undefined;
  readonly width: number | undefined;
}

function findLayout({ shape = ['', '', '', ''] }: NumberPort, { layout, resize }: PictureFlags): Layout {
  const mayBeChannels = (size: number | string | undefined): boolean =>
    typeof size === 'string' || size === 1 || size === 3 || size === 4;
  const orders = (layout ? [layout] : ['nchw', 'nhwc']).map((order) => order.slice(-shape.length));
  const possible =
    shape.length === 2
      ? ['hw']
      : orders.filter((axes) => axes.length === shape.length && mayBeChannels(shape[axes.indexOf('c')]));
  const axes =
    possible.find((axes) => shape[axes.indexOf('c')] === 3) ??
    possible.find((axes) => typeof shape[axes.indexOf('c')] === 'number') ??
    possible[0] ??
    invalid(
      `it is a picture, and the shape ${showShape(shape)} has no height and width with 1, 3 or 4 channels${layout ? ` as ${layout}` : ''}.`,
    );
  const [batch = 1, channels = axes === 'hw' ? 1 : 3, height = resize?.height, width = resize?.width] = [...'nchw'].map(
    (axis) => {
      const size = shape[axes.indexOf(axis)];
      return typeof size === 'number' ? size : undefined;
    },
  );
  if (resize && (resize.width !== width || resize.height !== height))
    invalid(`the input must be ${width} wide and ${height} high, so leave out --resize.`);
  return { axes, batch, channels, height, width };
}

/** Upright RGBA, in which `white` is the greatest value. */
async function decode(bytes: Buffer, { width, height }: Layout, fit: PictureFlags['fit']) {
  try {
    // The libraries that models are trained with ignore colour profiles too.
    const picture = sharp(bytes, { ignoreIcc: true }).autoOrient();
    const isDeep = (await picture.metadata()).depth === 'ushort';
    if (width ?? height)
      picture.resize({ width, height, fit: width && height ? FITS[fit] : 'cover', background: 'black' });
    const { data, info } = await picture
      .toColourspace(isDeep ? 'rgb16' : 'srgb')
      .ensureAlpha()
      .raw({ depth: isDeep ? 'ushort' : 'uchar' })
      .toBuffer({ resolveWithObject: true });
    const pixels = isDeep ? new Uint16Array(new Uint8Array(data).buffer) : data;
    return { pixels, white: isDeep ? 65535 : 255, width: info.width, height: info.height };
  } catch (error) {
    const formats = '.npy, ONNX .pb, JSON, or a picture in PNG, JPEG, WebP, GIF, TIFF or AVIF';
    return invalid(`it cannot be decoded (${messageOf(error).split('\n')[0]}). Use ${formats}.`);
  }
}

function forChannels(values: readonly number[], channels: number, flag: string): readonly number[] {
  if (values.length === 1) return Array.from({ length: channels }, () => values[0]);
  return values.length === channels
    ? values
    : invalid(`${flag} has ${values.length} values, and the input has ${channels} channel(s).`);
}

/** The picture is repeated if the input has a batch of more than one. */
export async function readPicture(bytes: Buffer, port: NumberPort, flags: PictureFlags): Promise<Tensor> {
  const layout = findLayout(port, flags);
  const { axes, batch, channels } = layout;
  const mean = forChannels(flags.mean ?? [0], channels, '--mean');
  const std = forChannels(flags.std ?? [1], channels, '--std');
  const isInteger = !isFloat(port.type);
  const scale = flags.scale ?? (isInteger || [...mean, ...std].some((value) => value > 1) ? 1 : 1 / 255);
  const { pixels, white, width, height } = await decode(bytes, layout, flags.fit);

  const sizes: Record<string, number> = { n: batch, c: channels, h: height, w: width };
  const dims = [...axes].map((axis) => sizes[axis]);
  const values = new Float64Array(checkSize(port.type, dims));
  const area = width * height;
  const [pixelStride, channelStride] = axes.endsWith('c') ? [channels, 1] : [1, area];
  for (let channel = 0; channel < channels; channel++) {
    const source = flags.bgr && channel < 3 ? 2 - channel : channel;
    for (let i = 0; i < area; i++) {
      const at = 4 * i;
      const pixel =
        channels > 1 ? pixels[at + source] : LUMA[0] * pixels[at] + LUMA[1] * pixels[at + 1] + LUMA[2] * pixels[at + 2];
      const opacity = channels < 4 ? pixels[at + 3] / white : 1;
      const onWhite = (pixel * opacity * 255) / white + (1 - opacity) * 255;
      const value = (onWhite * scale - mean[channel]) / std[channel];
      values[i * pixelStride + channel * channelStride] = isInteger ? Math.round(value) : value;
    }
  }
  for (let i = 1; i < batch; i++) values.copyWithin(i * channels * area, 0, channels * area);
  return toTensor({ values, dims }, port.type);
}
