import { setTimeout as sleep } from 'node:timers/promises';
import { median } from './statistics.js';

/** One side of a comparison. */
export interface Contender {
  /** Works for about `ms` milliseconds, and gives the median time of one piece of work. It leaves the CPU idle. */
  turn(ms: number): Promise<number>;
}

const LEAST_SAMPLES = 3;
const QUIET_WINDOW_MS = 10;
const QUIET_DEADLINE_MS = 5000;

/** Waits until this process's threads have stopped spinning for work, which would slow whoever is next. */
export async function becomeIdle(): Promise<void> {
  const deadline = performance.now() + QUIET_DEADLINE_MS;
  while (performance.now() < deadline) {
    const before = process.cpuUsage();
    await sleep(QUIET_WINDOW_MS);
    const { user, system } = process.cpuUsage(before);
    if ((user + system) / 1000 < QUIET_WINDOW_MS / 5) return;
  }
  throw new Error(`Threads were still busy ${QUIET_DEADLINE_MS} ms after their work, so turns cannot be fair.`);
}

/** A contender that repeats `work` in this process. */
export const repeating = (work: () => unknown): Contender => ({
  async turn(ms) {
    // An untimed run first refills the CPU's caches, which hold the other contender's data, and wakes this one's
    // threads.
    await work();
    const samples: number[] = [];
    const end = performance.now() + ms;
    for (let now = 0; now < end || samples.length < LEAST_SAMPLES;) {
      const start = performance.now();
      const pending = work();
      if (pending instanceof Promise) await pending;
      now = performance.now();
      samples.push(now - start);
    }
    await becomeIdle();
    return median(samples);
  },
});

/**
 * Gives each contender a turn to warm up and then `rounds` more, and returns the median of each one's turns. The order
 * reverses from round to round, so that a drift in the machine's speed favours no one.
 */
export async function alternate(
  contenders: readonly Contender[],
  { rounds, turnMs }: { rounds: number; turnMs: number },
): Promise<number[]> {
  const sides = contenders.map((contender) => ({ contender, times: [] as number[] }));
  for (const { contender } of sides) await contender.turn(turnMs);
  for (let round = 0; round < rounds; round++) {
    for (const { contender, times } of round % 2 ? sides.toReversed() : sides) times.push(await contender.turn(turnMs));
  }
  return sides.map(({ times }) => median(times));
}
