/*
 * What a buffer or texture takes, without a driver's padding. WebGPU answers a bad descriptor with an object that looks
 * whole and holds nothing, and tells only the user's error scope. So what cannot exist on the device counts as 0: one
 * absurd request would otherwise spoil the peak for good.
 */

export interface Limits {
  readonly maxBufferSize: number;
  readonly maxTextureDimension1D: number;
  readonly maxTextureDimension2D: number;
  readonly maxTextureDimension3D: number;
  readonly maxTextureArrayLayers: number;
}

export interface BufferShape {
  readonly size: number;
  readonly usage: number;
}

export interface TextureShape {
  readonly width: number;
  readonly height: number;
  readonly depthOrArrayLayers: number;
  readonly mipLevelCount: number;
  readonly sampleCount: number;
  readonly dimension: string;
  readonly format: string;
  readonly usage: number;
}

type Block = readonly [width: number, height: number, bytes: number];

/** The first match decides. */
const BLOCKS: readonly (readonly [RegExp, Block])[] = [
  [/^(bc[14]-|etc2-rgb8|eac-r11)/, [4, 4, 8]],
  [/^(bc|etc2-|eac-)/, [4, 4, 16]],
  [/^stencil8$/, [1, 1, 1]],
  [/^depth16unorm$/, [1, 1, 2]],
  [/^depth32float-stencil8$/, [1, 1, 5]],
];

function blockOf(format: string): Block {
  const plain = /^(r|rg|rgba|bgra)(8|16|32)[a-z]/.exec(format);
  if (plain) return [1, 1, (plain[1].length * Number(plain[2])) / 8];
  const astc = /^astc-(\d+)x(\d+)/.exec(format);
  if (astc) return [Number(astc[1]), Number(astc[2]), 16];
  // The packed formats and the other depth formats take a word. It is also the guess for one that is newer than this.
  return BLOCKS.find(([pattern]) => pattern.test(format))?.[1] ?? [1, 1, 4];
}

export function bufferBytes({ size, usage }: BufferShape, limits: Limits): number {
  return usage !== 0 && size <= limits.maxBufferSize ? size : 0;
}

function largestSize(dimension: string, limits: Limits): number[] {
  if (dimension === '1d') return [limits.maxTextureDimension1D, 1, 1];
  if (dimension === '3d') return Array<number>(3).fill(limits.maxTextureDimension3D);
  return [limits.maxTextureDimension2D, limits.maxTextureDimension2D, limits.maxTextureArrayLayers];
}

export function textureBytes(texture: TextureShape, limits: Limits): number {
  const { width, height, depthOrArrayLayers: depth, mipLevelCount, sampleCount, dimension } = texture;
  const is3d = dimension === '3d';
  const largest = largestSize(dimension, limits);
  const fits = [width, height, depth].every((size, axis) => size >= 1 && size <= largest[axis]);
  const mostLevels = dimension === '1d' ? 1 : 32 - Math.clz32(Math.max(width, height, is3d ? depth : 1));
  if (!fits || mipLevelCount > mostLevels || (sampleCount !== 1 && sampleCount !== 4) || texture.usage === 0) return 0;

  const [blockWidth, blockHeight, blockBytes] = blockOf(texture.format);
  let blocks = 0;
  for (let level = 0; level < mipLevelCount; level++) {
    const at = (size: number): number => Math.max(1, size >>> level);
    blocks += Math.ceil(at(width) / blockWidth) * Math.ceil(at(height) / blockHeight) * (is3d ? at(depth) : depth);
  }
  return blocks * blockBytes * sampleCount;
}
