import { sameList } from '@heddle/types';
import type { Size } from '../graph/dim.js';
import { tabulateSizes } from '../graph/size-table.js';
import { PARALLEL_CYCLES, type Program, type Quantity, valueIn } from './program.js';
import { isJavaScriptStep } from './step-table.js';

/** A program together with the sizes of a run. */
export interface SizedProgram {
  readonly program: Program;
  /** The address of the program's JSON in the heap, from which other threads read it. */
  readonly address: number;
  /** The value, on this run, of each size that the program names by a negative `Quantity`. */
  readonly table: readonly number[];
  readonly scratchBytes: number;
  readonly cycles: number;
  /** Whether any step is worth sharing among threads. */
  readonly isParallel: boolean;
  /** Whether the native runner leaves any step to JavaScript. */
  readonly hasJavaScriptSteps: boolean;
}

/** A program whose code, weights and JSON lie in the heap. */
export class LoadedProgram {
  readonly #program: Program;
  readonly #address: number;
  readonly #tabulate: (symbols: readonly number[]) => number[];
  /** The distinct estimated times of the steps that have several items, and so could be shared among threads. */
  readonly #stepCycles: readonly Quantity[];
  readonly #hasJavaScriptSteps: boolean;
  #latest: { readonly symbols: readonly number[]; readonly sized: SizedProgram } | undefined;

  constructor(program: Program, address: number, sizes: readonly Size[]) {
    this.#program = program;
    this.#address = address;
    this.#hasJavaScriptSteps = program.steps.some((step) => isJavaScriptStep(step, program));
    this.#tabulate = tabulateSizes(sizes);
    this.#stepCycles = [
      ...new Set(program.steps.flatMap((step) => ('items' in step && step.items !== 1 ? step.cycles : []))),
    ];
  }

  /** Works out its sizes for these values of the symbols. */
  sized(symbols: readonly number[]): SizedProgram {
    if (this.#latest && sameList(this.#latest.symbols, symbols)) return this.#latest.sized;
    const program = this.#program;
    const table = this.#tabulate(symbols);
    const sized = {
      program,
      address: this.#address,
      table,
      scratchBytes: valueIn(table, program.scratchBytes),
      cycles: valueIn(table, program.cycles),
      hasJavaScriptSteps: this.#hasJavaScriptSteps,
      isParallel: this.#stepCycles.some((cycles) => valueIn(table, cycles) >= PARALLEL_CYCLES),
    };
    this.#latest = { symbols, sized };
    return sized;
  }
}
