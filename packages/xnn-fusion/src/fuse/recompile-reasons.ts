// Says why a function is compiled again, for the `detail` of its `compile` event. A profile's report prints the text
// after "because". A function's first compile has no reason.
import type { Pattern } from '../graph/size-patterns.js';

/** The reason for compiling an exact program in the place of a general one. */
export const SIZES_REPEAT = 'sizes that kept coming got a faster program';

const MOST_NAMES = 2;

/** Says in words that the inputs at these positions change. Without `names`, the positions are printed. */
function describeChange(inputs: readonly number[], names: readonly string[] | undefined): string {
  const all = [...new Set(inputs.map((i) => (names?.[i] === undefined ? `input ${i}` : `\`${names[i]}\``)))];
  if (all.length === 0) return 'its program was no longer kept';
  if (all.length === 1) return `${all[0]} changes`;
  if (all.length <= MOST_NAMES) return `${all.join(' and ')} change`;
  return `${all.slice(0, MOST_NAMES).join(', ')} and ${all.length - MOST_NAMES} more change`;
}

/** The reason for calling a builder again. Each text stands for one input's type, shape and captured constant. */
export const inputsChanged = (before: readonly string[], now: readonly string[], names?: readonly string[]): string =>
  describeChange(
    now.flatMap((text, i) => (text === before[i] ? [] : i)),
    names,
  );

/** The reason for compiling a graph again, when its symbols have left the range that its programs serve. */
export const symbolsChanged = (
  { sizes }: Pattern,
  before: readonly number[],
  now: readonly number[],
  names?: readonly string[],
): string =>
  describeChange(
    sizes.flatMap((axes, i) => (axes.some((size) => size < 0 && before[~size] !== now[~size]) ? i : [])),
    names,
  );
