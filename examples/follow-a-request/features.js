// Runs on a worker of the pool.
import { span } from '@heddle/profiler';

export const WIDTH = 512;

/** Gives each word a row, which counts the word's pairs of letters in hashed columns. */
export function features(text) {
  const words = span('split words', () => text.split(/\s+/));
  const data = new Float32Array(words.length * WIDTH);
  words.forEach((word, row) => {
    for (let i = 1; i < word.length; i++)
      data[row * WIDTH + ((31 * word.charCodeAt(i - 1) + word.charCodeAt(i)) % WIDTH)]++;
  });
  return { data, shape: [words.length, WIDTH] };
}
