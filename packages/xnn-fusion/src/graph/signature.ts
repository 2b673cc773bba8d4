import type { Dim } from './dim.js';
import type { Scope } from './scope.js';
import type { SymbolicType } from './shape.js';
import type { Pattern } from './size-patterns.js';

/** What one call of a builder made, as a caller sees it. It serves the inputs whose sizes fit its pattern and its scope. */
export interface Signature {
  readonly pattern: Pattern;
  readonly scope: Scope;
  /** Whether each parameter is read. */
  readonly isRead: readonly boolean[];
  /** Their rooms are the symbols that follow the pattern's. */
  readonly appends: readonly Append[];
  readonly results: readonly SymbolicType[];
}

/** A result that is a parameter with more after it along an axis. Both lie in one block, with `capacity` on that axis. */
export interface Append {
  readonly result: number;
  readonly parameter: number;
  readonly axis: number;
  readonly capacity: Dim;
}
