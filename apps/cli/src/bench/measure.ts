// Times warm runs. Two engines alternate, so that a change in the machine's load falls on both alike.
import { setTimeout } from 'node:timers/promises';
import { Progress } from '../print/progress.js';

/** Runs a model once. */
export type RunOnce = () => unknown;

/** How much to measure of each engine: a count of runs if there is one, and otherwise a time in seconds. */
export interface Budget {
  readonly runs?: number;
  readonly time: number;
}

const WARM_UP_MS = 250;
const TURNS = 6;
/** A median of fewer runs than this says little, however slow the model. */
const LEAST_RUNS = 5;
/** An engine's threads spin for a while after its last run, and would slow the next engine's turn. */
const REST_MS = 50;

export async function warmUp(run: RunOnce, count: number | undefined): Promise<void> {
  const end = performance.now() + WARM_UP_MS;
  for (let i = 0; count === undefined ? performance.now() < end : i < count; i++) await run();
}

/** The time of each run of each engine, in milliseconds. */
export async function measure(engines: readonly RunOnce[], { runs, time }: Budget): Promise<number[][]> {
  using progress = new Progress('Measuring');
  const records = engines.map((run) => ({ run, times: [] as number[], spentMs: 0, done: 0 }));
  const turns = engines.length > 1 ? TURNS : 1;
  for (let turn = 1; turn <= turns; turn++) {
    for (const record of turn % 2 ? records : records.toReversed()) {
      const { run, times } = record;
      if (turns > 1 && record.done < turn / turns) {
        await setTimeout(REST_MS);
        // An untimed run refills the CPU's caches, which hold the other engine's data.
        await run();
      }
      while (record.done < turn / turns) {
        const start = performance.now();
        await run();
        const ms = performance.now() - start;
        times.push(ms);
        record.spentMs += ms;
        record.done = runs ? times.length / runs : Math.min(record.spentMs / (1000 * time), times.length / LEAST_RUNS);
        progress.update(records.reduce((sum, { done }) => sum + done, 0) / records.length);
      }
    }
  }
  return records.map(({ times }) => times);
}
