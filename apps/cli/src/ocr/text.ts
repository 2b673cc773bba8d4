import type { Tensor } from '@heddle/onnx';
import { invalid } from '../errors.js';
import { readText } from '../files.js';
import { showShape } from '../print/figures.js';

/** What each of the recogniser's classes stands for: the blank, a character for each line of the file, and a space. */
export async function readAlphabet(file: string): Promise<string[]> {
  const lines = (await readText(file, 'alphabet')).split('\n');
  // A line that is one space stands for the space character. Spaces around any other character are trimmed.
  const characters = lines.map((line) => (line === ' ' ? line : line.replace(/^[ \t]+|[ \t]+$/g, '')));
  return ['', ...characters.filter(Boolean), ' '];
}

/** Greedy CTC decoding of [1, steps, classes]: the best class of each step, with repeats merged and blanks dropped. */
export function decodeText({ type, dims, data }: Tensor, alphabet: readonly string[]): string {
  const classes = alphabet.length;
  if (type !== 'float32' || dims.length !== 3 || dims[2] !== classes) {
    invalid(
      `The model gives ${type} ${showShape(dims)}, and the alphabet needs float32 [1, steps, ${classes}]. ` +
        'Pass a text recogniser with --model, and its own alphabet with --alphabet.',
    );
  }
  let text = '';
  let previous = 0;
  for (let row = 0; row < data.length; row += classes) {
    let best = 0;
    for (let i = 1; i < classes; i++) if (data[row + i] > data[row + best]) best = i;
    if (best !== previous) text += alphabet[best];
    previous = best;
  }
  return text.trim();
}
