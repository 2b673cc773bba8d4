import { inspect } from 'node:util';
import { onAttach, sharedBlock } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { NAMESPACE } from '../namespace.js';

/** A thread takes ids a run at a time, so that a call pays for no atomic operation. */
const RUN_LENGTH = 1024;

const runsTaken = sharedBlock(`${NAMESPACE} correlation ids`, 8);
const run = { last: 0, end: 0 };
onAttach(() => (run.end = run.last));

export function nextCorrelationId(): number {
  if (run.last === run.end) {
    run.last = Number(Atomics.add(runsTaken.i64, 0, 1n)) * RUN_LENGTH;
    run.end = run.last + RUN_LENGTH;
  }
  return ++run.last;
}

/** The ids of the calls that the running code is inside, up to `depth`. Entry 0 stands for none. */
const inside = { ids: [0], depth: 0 };

/** The correlation id of the innermost traced call that is running on this thread, or 0. It does not cross `await`. */
export function currentCorrelationId(): number {
  return inside.ids[inside.depth];
}

/** Makes `id` current, and returns the depth to give `stepOut`. */
export function stepInto(id: number): number {
  inside.ids[++inside.depth] = id;
  return inside.depth;
}

/** Restores what was current before `id`. That also drops scopes left open inside it, and their own ends do nothing. */
export function stepOut(id: number, depth: number): void {
  if (depth <= inside.depth && inside.ids[depth] === id) inside.depth = depth - 1;
}

const externalIds: number[] = [];

export function currentExternalId(): number | undefined {
  return externalIds.length === 0 ? undefined : externalIds[externalIds.length - 1];
}

/** Links the calls that begin on this thread, until the matching pop, to an id of your own, such as a request's. */
export function pushExternalId(id: number): void {
  if (!Number.isSafeInteger(id)) {
    throw new HeddleError('INVALID_ARGUMENT', `An external id must be a safe integer, not ${inspect(id)}.`);
  }
  externalIds.push(id);
}

/** Undoes this thread's last `pushExternalId()`, and returns its id. */
export function popExternalId(): number {
  const id = externalIds.pop();
  if (id !== undefined) return id;
  throw new HeddleError('FAILED_PRECONDITION', 'This thread has no external id to pop. Pair each pop with a push.');
}
