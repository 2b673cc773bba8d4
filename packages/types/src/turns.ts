// Cooperative time slicing, so that long work on the calling thread does not block its event loop. A *turn* is one time
// slice: all of Heddle's work on this thread shares `TURN_MS` milliseconds, and then waits until the event loop has run
// its timers and I/O. Callers that find the slice used up wait in a FIFO queue for a later one.
import { setImmediate } from 'node:timers';
import { runColdCode } from './cold-code.js';
import { Line } from './line.js';
import { TURN_MS } from './turn-length.js';

/** When the current time slice began. It is undefined if no work has been done since the event loop last ran. */
let turnStart: number | undefined;
const waiting = new Line();

/** Whether the current time slice is used up, so that work should yield to the event loop. */
export const isTurnOver = (): boolean => turnStart !== undefined && performance.now() - turnStart > TURN_MS;

/**
 * Runs after the event loop has had its turn. It starts a new slice, and wakes waiters one at a time while that lasts.
 * Waking them all for each slice would take quadratic time.
 */
async function admitWaiters(): Promise<void> {
  turnStart = undefined;
  if (!waiting.isEmpty) startTurn();
  // The admitted caller resumes in an earlier microtask than this loop, so its work counts before the next is admitted.
  while (!isTurnOver() && waiting.admitNext()) await undefined;
}

function startTurn(): void {
  turnStart = performance.now();
  setImmediate(() => void admitWaiters());
}

/**
 * Whether the caller may do a short piece of work now: the time slice is not used up, and no earlier caller is waiting.
 * It starts a slice if none is running.
 */
export function hasTurn(): boolean {
  if (turnStart === undefined) startTurn();
  return !isTurnOver() && waiting.isEmpty;
}

/** Returns undefined if the caller may do a short piece of work now, and otherwise a promise of its next time slice. */
export const takeTurn = (): Promise<void> | undefined => (hasTurn() ? undefined : waiting.join());

/** Runs long work in time slices. The work is a generator that yields wherever it may be paused for the event loop. */
export async function inTurns<T>(pieces: Generator<void, T>): Promise<T> {
  for (;;) {
    const turn = takeTurn();
    if (turn) await turn;
    const { done, value } = runColdCode(() => {
      let last = pieces.next();
      while (!last.done && !isTurnOver()) last = pieces.next();
      return last;
    });
    if (done) return value;
  }
}

/** Runs such a generator to its end at once, without time slicing, and returns its result. */
export function drain<T>(pieces: Generator<void, T>): T {
  for (;;) {
    const { done, value } = pieces.next();
    if (done) return value;
  }
}
