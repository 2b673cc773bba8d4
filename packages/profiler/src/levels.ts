import { inspect } from 'node:util';
import { sharedBlock } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';

/** How fine a span is: 1 for the main steps of a program, up to 3 for details that are seldom wanted. */
export type Level = 1 | 2 | 3;

/**
 * For each level, how many open profiles and span exports have asked for it. A thread that is killed leaves its requests
 * counted. Later profiles then record finer spans than they need, and leave them out when they stop.
 */
const requests = sharedBlock('@heddle/profiler:1 levels', 16);

export function checkLevel(level: unknown): asserts level is Level {
  if (level === 1 || level === 2 || level === 3) return;
  throw new HeddleError('INVALID_ARGUMENT', `A level must be 1, 2 or 3, not ${inspect(level)}.`);
}

/** Level 1 needs no profile, so that callbacks and plain recordings hear those spans too. */
export function isLevelEnabled(level: Level): boolean {
  return level === 1 || requests.i32[level] !== 0;
}

/** Asks for spans up to `level`, and returns the function that takes the request back. */
export function requestLevel(level: Level): () => void {
  const counts = requests.i32;
  const add = (delta: number): void => {
    for (let finer = 2; finer <= level; finer++) Atomics.add(counts, finer, delta);
  };
  add(1);
  return () => add(-1);
}
