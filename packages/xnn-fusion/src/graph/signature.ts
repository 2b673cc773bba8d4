import type { Dim } from './dim.js';
import type { Scope } from './scope.js';
import type { SymbolicType } from './shape.js';
import type { Pattern } from './size-patterns.js';

/**
 * What a caller needs to know of a traced graph: the inputs that it serves, by its pattern and guards, and what it
 * gives.
 */
export interface Signature {
  readonly pattern: Pattern;
  readonly scope: Scope;
  /** Whether each parameter is read. */
  readonly isRead: readonly boolean[];
  /** The results that are written in place after a parameter. Their capacities are the symbols after the pattern's. */
  readonly appends: readonly Append[];
  readonly results: readonly SymbolicType[];
}

/**
 * A result that is a parameter with more data after it along an axis, as a decoder's cache is. Both are in one buffer,
 * which is `capacity` long on that axis, so a run writes only the new part.
 */
export interface Append {
  readonly result: number;
  readonly parameter: number;
  readonly axis: number;
  readonly capacity: Dim;
}
