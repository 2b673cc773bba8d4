// Decides which sizes of a function's inputs are symbols, and matches later inputs against that.
import type { Shape } from '@heddle/types';
import { type Dim, LEAST_SYMBOL, minus, symbol } from './dim.js';

export interface Pattern {
  /** For each axis of each input, its size, or `~i` for symbol `i`. */
  readonly sizes: readonly (readonly number[])[];
  /**
   * For each input, the axis that it is appended to. A symbol is at least 2, so that axis's size is a symbol less 1,
   * and can be 1.
   */
  readonly appendAxes: readonly (number | undefined)[];
}

/** The sizes that inputs of one set of types and ranks first had, and which of them have changed since. */
export class SizeHistory {
  readonly #first: readonly Shape[];
  readonly #changes: boolean[][];

  /** @param varyingAxes For each input, the axes that are known to change. */
  constructor(shapes: readonly Shape[], varyingAxes: readonly (readonly number[] | undefined)[]) {
    this.#first = shapes.map((shape) => [...shape]);
    this.#changes = shapes.map((shape, i) => shape.map((_, axis) => varyingAxes[i]?.includes(axis) ?? false));
  }

  /** Changing sizes that are equal share a symbol: most are one length that several inputs have. */
  patternFor(shapes: readonly Shape[], appendAxes: Pattern['appendAxes']): { pattern: Pattern; symbols: number[] } {
    const symbols: number[] = [];
    const sizes = shapes.map((shape, i) =>
      shape.map((size, axis) => {
        const value = size + Number(appendAxes[i] === axis);
        if (!(this.#changes[i][axis] ||= size !== this.#first[i][axis]) || value < LEAST_SYMBOL) return size;
        return ~(symbols.includes(value) ? symbols.indexOf(value) : symbols.push(value) - 1);
      }),
    );
    return { pattern: { sizes, appendAxes }, symbols };
  }
}

export const dimsOf = ({ sizes, appendAxes }: Pattern, input: number): Dim[] =>
  sizes[input].map((size, axis) => (size < 0 ? minus(symbol(~size), Number(appendAxes[input] === axis)) : size));

/** The value of each symbol, if the shapes fit the pattern. */
export function matchPattern({ sizes, appendAxes }: Pattern, shapes: readonly Shape[]): number[] | undefined {
  const symbols: number[] = [];
  for (let i = 0; i < sizes.length; i++) {
    for (let axis = 0; axis < sizes[i].length; axis++) {
      const wanted = sizes[i][axis];
      const value = shapes[i][axis] + Number(wanted < 0 && appendAxes[i] === axis);
      if (wanted >= 0 ? value !== wanted : value < LEAST_SYMBOL || (symbols[~wanted] ??= value) !== value)
        return undefined;
    }
  }
  return symbols;
}
