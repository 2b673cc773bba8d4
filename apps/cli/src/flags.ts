// The flags that several commands share, and the parsers of flags' values.
import type { InferenceSession } from '@heddle/onnx';
import { type Command, InvalidArgumentError, Option } from 'commander';

export interface SessionFlags {
  threads?: number;
  target?: string;
  cache?: string;
}

export interface PictureFlags {
  resize?: { width: number; height: number };
  fit: 'stretch' | 'crop' | 'pad';
  scale?: number;
  mean?: number[];
  std?: number[];
  bgr?: boolean;
  layout?: 'nchw' | 'nhwc';
}

/** The flags of every command that feeds a model. */
export interface ModelFlags extends SessionFlags, PictureFlags {
  input?: string[];
  dim?: Map<string, number>;
  shape?: Map<string, number[]>;
  seed?: number;
}

function refuse(message: string): never {
  throw new InvalidArgumentError(message);
}

export const wholeNumber =
  (least: number) =>
  (text: string): number =>
    /^\d{1,15}$/.test(text) && Number(text) >= least
      ? Number(text)
      : refuse(`It must be a whole number of at least ${least}.`);

/** An empty path would mean the current folder, and is usually a shell variable that is not set. */
export const folderPath = (text: string): string => text || refuse('Give a folder, or . for the current one.');

const toNumber = (text: string): number => (text.trim() === '' ? NaN : Number(text));

export const notNegative = (text: string): number =>
  toNumber(text) >= 0 && toNumber(text) < Infinity ? toNumber(text) : refuse('It must be a number of at least 0.');

export function positiveNumber(text: string): number {
  const [above, below = 1, ...rest] = text.split('/').map(toNumber);
  const value = above / below;
  return rest.length === 0 && value > 0 && value < Infinity
    ? value
    : refuse('It must be a number above 0, such as 0.5 or 1/255.');
}

const listOf = (text: string, separator: RegExp): string[] =>
  text
    .trim()
    .replace(/^[[(]|,?[\])]$/g, '')
    .trim()
    .split(separator);

function perChannel(text: string): number[] {
  const values = listOf(text, /\s*,\s*|\s+/).map(toNumber);
  return values.every(Number.isFinite)
    ? values
    : refuse('Give one number, or one for each channel, as in 0.485,0.456,0.406.');
}

function divisors(text: string): number[] {
  const values = perChannel(text);
  return values.includes(0) ? refuse('Pixels are divided by it, so it cannot be 0.') : values;
}

function pictureSize(text: string): PictureFlags['resize'] {
  const [, width, height = width] =
    /^([1-9]\d*)(?:[x×]([1-9]\d*))?$/i.exec(text) ?? refuse('Write it as WIDTHxHEIGHT, as in 320x240.');
  return { width: Number(width), height: Number(height) };
}

/** A flag that is written `name=value`, and may be repeated. A name may itself hold an equals sign. */
export const named =
  <T>(example: string, parse: (text: string) => T) =>
  (text: string, earlier: Map<string, T> | undefined): Map<string, T> => {
    const [, name, value] = /^(.+)=([^=]*)$/.exec(text) ?? refuse(`Write it as in ${example}.`);
    return new Map(earlier).set(name, parse(value));
  };

function sizes(text: string): number[] {
  const parts = listOf(text, /\s*[x×,]\s*/i);
  if (parts.join() === '') return [];
  return parts.every((part) => /^\d+$/.test(part)) ? parts.map(Number) : refuse('Write the sizes as in 1x3x224x224.');
}

export const addSessionFlags = (command: Command): Command =>
  command
    .optionsGroup('Engine:')
    .option('--threads <n>', 'the most threads to use (default: every usable core)', wholeNumber(1))
    .option('--target <name>', 'the instruction set, such as avx2 or wasm (default: the best for this CPU)');

export const addModelFlags = (command: Command): Command =>
  addSessionFlags(command.argument('<model>', 'an .onnx file'))
    .optionsGroup('Inputs:')
    .option(
      '-i, --input <[name=]file>',
      'an input from .npy, .pb, JSON or a picture, or a value such as 16000 or [1,2]; repeatable',
      (text: string, earlier: string[] = []) => [...earlier, text],
    )
    .option('--dim <name=n>', 'the size of a symbolic dimension; repeatable', named('batch=8', wholeNumber(0)))
    .option('--shape <input=sizes>', "an input's whole shape, as in x=1x576; repeatable", named('x=1x576', sizes))
    .option('--seed <n>', 'seeds the inputs that are not given', wholeNumber(0))
    .optionsGroup('Pictures, which become (pixel * scale - mean) / std:')
    .option('--resize <WxH>', "the size (default: the model's, or else the picture's own)", pictureSize)
    .addOption(
      new Option('--fit <how>', 'how to reach that size').choices(['stretch', 'crop', 'pad']).default('stretch'),
    )
    .option('--scale <factor>', '(default: 1/255; 1 for an integer input, or a mean or std above 1)', positiveNumber)
    .option('--mean <values>', 'one value, or one for each channel (default: 0)', perChannel)
    .option('--std <values>', 'one value, or one for each channel (default: 1)', divisors)
    .option('--bgr', 'put blue first')
    .addOption(new Option('--layout <order>', "(default: found from the model's shape)").choices(['nchw', 'nhwc']));

export const sessionOptions = ({ threads, target, cache }: SessionFlags): InferenceSession.SessionOptions => ({
  intraOpNumThreads: threads,
  target,
  cacheDirectory: cache,
});
