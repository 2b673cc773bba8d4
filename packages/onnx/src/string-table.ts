// String interning. Inside a run a string is an i32: its number in a table. Equal strings have one number, so kernels
// move and compare them like any integers. A model has a table of its own strings, and each run adds its strings to a
// child table that is dropped with the run.
import type { Shape, TensorData } from '@heddle/types';
import { invalid } from './errors.js';

export class StringTable {
  readonly #numbers = new Map<string, number>();
  readonly #strings: string[] = [];
  readonly #base: StringTable | undefined;
  readonly #first: number;

  /** @param base A table that no longer grows. Its strings keep their numbers. */
  constructor(base?: StringTable) {
    this.#base = base;
    this.#first = base?.size ?? 0;
  }

  get size(): number {
    return this.#first + this.#strings.length;
  }

  numberOf(text: string): number {
    const known = (this.#base && this.#base.#numbers.get(text)) ?? this.#numbers.get(text);
    if (known !== undefined) return known;
    this.#numbers.set(text, this.size);
    return this.#first + this.#strings.push(text) - 1;
  }

  textOf(number: number): string {
    const text = this.#base && number < this.#first ? this.#base.#strings[number] : this.#strings[number - this.#first];
    return text ?? invalid('a tensor of strings holds a number. The model mixes the two types.');
  }

  encode(strings: readonly string[], shape: Shape = [strings.length]): TensorData {
    return { dtype: 'i32', shape, data: Int32Array.from(strings, (text) => this.numberOf(text)) };
  }

  decode({ data }: TensorData): string[] {
    return Array.from(data as Int32Array, (number) => this.textOf(number));
  }
}
