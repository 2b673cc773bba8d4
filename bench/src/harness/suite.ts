import type { Options } from '../options.js';

/** A set of related measurements. */
export interface Suite {
  readonly name: string;
  readonly description: string;
  /** What `--only` chooses from. */
  readonly cases: readonly string[];
  /** Measures some of its cases, and prints the figures. It gives false if one failed or gave a wrong result. */
  run(cases: readonly string[], options: Options): Promise<boolean>;
}
