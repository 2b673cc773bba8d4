import { Tensor } from '@heddle/onnx';
import { HeddleError } from '@heddle/types';
import sharp, { type Region, type Sharp } from 'sharp';
import { invalid } from '../errors.js';
import { readInput } from '../files.js';

/** The recogniser was trained on lines of this height, padded to at least this width. */
const HEIGHT = 48;
const LEAST_WIDTH = 320;
/** About 400 letters. The recogniser's attention grows with the square of the width. */
const MOST_WIDTH = 9600;
/** The space to keep around the text, as a share of its height. */
const MARGIN = 0.25;

/** Where the text is. A wide plain border would leave it too small to read once the picture is scaled down. */
async function findText(picture: Sharp, width: number, height: number): Promise<Region> {
  if (width < 3 || height < 3) return { left: 0, top: 0, width, height };
  const { info } = await picture.clone().trim().raw().toBuffer({ resolveWithObject: true });
  const margin = Math.ceil(info.height * MARGIN);
  const [x, y] = [-(info.trimOffsetLeft ?? 0), -(info.trimOffsetTop ?? 0)];
  const [left, top] = [Math.max(x - margin, 0), Math.max(y - margin, 0)];
  return {
    left,
    top,
    width: Math.min(x + info.width + margin, width) - left,
    height: Math.min(y + info.height + margin, height) - top,
  };
}

/** Upright 8-bit RGB on white, whatever the file holds. */
async function decode(file: string): Promise<{ picture: Sharp; width: number; height: number }> {
  const bytes = await readInput(file, 'picture');
  try {
    const upright = sharp(bytes).autoOrient().flatten({ background: 'white' }).toColourspace('srgb');
    const { data, info } = await upright.raw({ depth: 'uchar' }).toBuffer({ resolveWithObject: true });
    const { width, height, channels } = info;
    return { picture: sharp(data, { raw: { width, height, channels } }), width, height };
  } catch (cause) {
    const reason =
      bytes.length === 0 ? 'it is empty' : `it cannot be decoded (${(cause as Error).message.split('\n')[0]})`;
    const message = `Cannot read the picture ${file}: ${reason}. Use PNG, JPEG, WebP, GIF, TIFF or AVIF.`;
    throw new HeddleError('INVALID_ARGUMENT', message, { cause });
  }
}

/** Reads a picture of one line of text as the recogniser's input: [1, 3, 48, width], from -1 to 1. */
export async function readLine(file: string): Promise<Tensor> {
  const { picture, ...size } = await decode(file);
  const text = await findText(picture, size.width, size.height);
  const width = Math.max(Math.round((text.width * HEIGHT) / text.height), 1);
  if (width > MOST_WIDTH) {
    const limit = `its text is over ${MOST_WIDTH / HEIGHT} times as wide as it is high`;
    invalid(`Cannot read the picture ${file}: ${limit}. Cut it into shorter lines.`);
  }
  const pixels = await picture.extract(text).resize(width, HEIGHT, { fit: 'fill' }).raw().toBuffer();

  const padded = Math.max(width, LEAST_WIDTH);
  const data = new Float32Array(3 * HEIGHT * padded);
  for (let channel = 0; channel < 3; channel++) {
    for (let y = 0; y < HEIGHT; y++) {
      const row = (channel * HEIGHT + y) * padded;
      for (let x = 0; x < width; x++) data[row + x] = pixels[(y * width + x) * 3 + channel] / 127.5 - 1;
    }
  }
  return new Tensor('float32', data, [1, 3, HEIGHT, padded]);
}
