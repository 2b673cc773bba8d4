// Shares the calling thread between its event loop and the work that asynchronous calls do on it.
import { setImmediate } from 'node:timers';
import { runColdCode } from './cold-code.js';
import { Line } from './line.js';
import { TURN_MS } from './turn-length.js';

/** When this thread began the work that it has done since its event loop last turned. */
let turnStart: number | undefined;
const waiting = new Line();

/** Whether this thread has kept its event loop waiting for long enough. */
export const isTurnOver = (): boolean => turnStart !== undefined && performance.now() - turnStart > TURN_MS;

/** Admits one at a time for as long as the turn lasts. Waking all at each turn would take quadratic time. */
async function serve(): Promise<void> {
  turnStart = undefined;
  if (!waiting.isEmpty) startTurn();
  // The admitted caller resumes in an earlier microtask than this loop, so its work counts before the next is admitted.
  while (!isTurnOver() && waiting.admitNext()) await undefined;
}

function startTurn(): void {
  turnStart = performance.now();
  setImmediate(() => void serve());
}

/** Whether one piece of work may follow right now: the turn is not over, and no earlier caller is waiting. */
export function hasTurn(): boolean {
  if (turnStart === undefined) startTurn();
  return !isTurnOver() && waiting.isEmpty;
}

/** A promise to await unless this caller has the turn. One piece of work may then follow. */
export const takeTurn = (): Promise<void> | undefined => (hasTurn() ? undefined : waiting.join());

/** Does long work, written as a generator that yields often, and lets the event loop turn between its pieces. */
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

/** Does all of such work at once. */
export function drain<T>(pieces: Generator<void, T>): T {
  for (;;) {
    const { done, value } = pieces.next();
    if (done) return value;
  }
}
