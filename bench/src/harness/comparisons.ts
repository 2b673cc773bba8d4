import type { Options } from '../options.js';
import type { Suite } from './suite.js';
import { showDuration, showRatio, startTable } from './table.js';
import { alternate, type Contender, repeating } from './timing.js';

/** Two contenders whose results have been checked. */
interface Pair {
  readonly ours: Contender;
  readonly theirs: Contender;
  /** Runs after the timing, to check what the work left behind and to clean up. */
  finish?(): unknown;
}

/** One row of a table: our time beside something else's, and the most that their ratio should be. */
export interface Comparison {
  readonly name: string;
  readonly beside: string;
  readonly atMost?: number;
  prepare(): Pair | Promise<Pair>;
}

/** A contender for work too short to time once: `work(count)` does it that many times. */
export function batched(count: number, work: (count: number) => unknown): Contender {
  const batches = repeating(() => work(count));
  return { turn: async (ms) => (await batches.turn(ms)) / count };
}

export function expectEqual(what: string, actual: unknown, expected: unknown): void {
  if (actual !== expected) throw new Error(`${what} is ${String(actual)}, and should be ${String(expected)}.`);
}

async function printComparisons(comparisons: readonly Comparison[], options: Options): Promise<void> {
  console.log();
  const widest = (key: 'name' | 'beside'): number => Math.max(...comparisons.map((each) => each[key].length));
  const headings = ['Case', 'Time', 'Beside'.padStart(widest('beside')), 'Its time', 'Time ratio', 'Goal'.padStart(12)];
  const print = startTable(headings, widest('name'));
  for (const { name, beside, atMost, prepare } of comparisons) {
    const pair = await prepare();
    const [ours, theirs] = await alternate([pair.ours, pair.theirs], options);
    await pair.finish?.();
    const goal =
      atMost === undefined ? '' : `${Number(atMost.toPrecision(3))}${ours / theirs > atMost ? ', missed' : ''}`;
    print(name, showDuration(ours), beside, showDuration(theirs), showRatio(ours / theirs), goal);
  }
}

/** A suite that is one table of comparisons. */
export function comparisonSuite(name: string, description: string, comparisons: readonly Comparison[]): Suite {
  return {
    name,
    description,
    cases: comparisons.map((each) => each.name),
    async run(names, options) {
      await printComparisons(
        comparisons.filter((each) => names.includes(each.name)),
        options,
      );
      return true;
    },
  };
}
