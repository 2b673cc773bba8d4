import { warn } from './warn.js';

/** A caller who passes data in place of options would otherwise get a warning for each of its keys. */
const MOST_WARNINGS = 16;

/**
 * Makes a function that warns, once for each name, of the options that `owner` does not have. `known` lists those that
 * it has, so the compiler reports one that is added to `Options` and not here. An option set to `undefined` is passed over.
 */
export function optionChecker<Options>(
  owner: string,
  known: Readonly<Record<keyof Options, true>>,
): (options: unknown) => void {
  const names = Object.keys(known);
  const quiet = new Set(names);
  return (options) => {
    if (typeof options !== 'object' || options === null) return;
    for (const name in options) {
      if (quiet.has(name) || (options as Record<string, unknown>)[name] === undefined) continue;
      if (quiet.size >= names.length + MOST_WARNINGS) return;
      quiet.add(name);
      warn(
        `${owner} has no option ${JSON.stringify(name)}, and ignores it. Its options are: ${names.join(', ')}.`,
        'HEDDLE_UNKNOWN_OPTION',
      );
    }
  };
}
