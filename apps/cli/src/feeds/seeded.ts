// Inputs that are made up, the same for the same seed.
import { createCipheriv, createHash } from 'node:crypto';
import { Tensor } from '@heddle/onnx';
import { bytesOf, checkSize, isFloat, limitsOf, toTensor } from '../tensors/elements.js';
import { type NumberPort, type Port, takesNumbers } from './ports.js';

/** Random words, from a cipher's key stream. Each input has its own, so giving one from a file changes no other. */
function randomWords(count: number, seed: number, name: string): Uint32Array {
  const key = createHash('sha256').update(`${seed} ${name}`).digest();
  const words = new Uint32Array(count);
  createCipheriv('aes-256-ctr', key, Buffer.alloc(16)).update(bytesOf(words)).copy(bytesOf(words));
  return words;
}

/**
 * The range to draw an integer input from, if the model shows none: any value for bytes, which are usually pixels or
 * samples, and otherwise 1, which is a valid mask, index, length and count.
 */
function integerRange({ type, range }: NumberPort): [number, number] {
  const [least, most] = limitsOf(type).map(Number);
  if (range) return [Math.max(range[0], least), Math.min(range[1], most)];
  return type.endsWith('int8') ? [least, most] : [1, 1];
}

/** Floats lie between 0 and 1, where roots and logarithms are defined. A string is a short word. */
export function seededTensor(port: Port, dims: readonly number[], seed: number): Tensor {
  if (!takesNumbers(port)) {
    const words = randomWords(checkSize('uint64', dims), seed, port.name);
    return new Tensor(
      'string',
      Array.from(words, (word) => word.toString(36)),
      dims,
    );
  }
  const words = randomWords(checkSize(port.type, dims), seed, port.name);
  const values = new Float64Array(words.length);
  const [least, most] = isFloat(port.type) ? [] : integerRange(port);
  for (let i = 0; i < words.length; i++) {
    const share = (words[i] + 0.5) / 2 ** 32;
    values[i] = least === undefined || most === undefined ? share : least + Math.floor(share * (most - least + 1));
  }
  return toTensor({ values, dims }, port.type);
}
