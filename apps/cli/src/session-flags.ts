import type { InferenceSession } from '@heddle/onnx';
import { type Command, InvalidArgumentError } from 'commander';

/** The flags of every command that runs a model. */
export interface SessionFlags {
  threads?: number;
  target?: string;
}

function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number of at least 1.');
}

export const addSessionFlags = (command: Command): Command =>
  command
    .option('--threads <n>', 'the most threads to use (default: every usable core)', parseCount)
    .option('--target <name>', 'the instruction set, such as avx2 or wasm (default: the best for this CPU)');

export const sessionOptions = ({ threads, target }: SessionFlags): InferenceSession.SessionOptions => ({
  intraOpNumThreads: threads,
  target,
});
