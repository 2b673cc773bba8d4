// What the workers of every pool run. It imports no pool, so that none pays for loading another.
import { isMainThread, threadId } from 'node:worker_threads';

export interface Order {
  readonly id: number;
  readonly item: string;
  readonly price: number;
  readonly count: number;
}

/** A task that ran on the caller gives a wrong result, so each checked result also proves where it came from. */
const OFFSET = isMainThread ? NaN : 0;

export const add = (a: number, b: number): number => a + b + OFFSET;

/** The peers pass one argument. */
export const addPair = ([a, b]: [number, number]): number => a + b + OFFSET;

export const bill = ({ id, item, price, count }: Order) => ({ id, item, total: price * count + OFFSET, paid: false });

export function busy(ms: number): number {
  const end = performance.now() + ms;
  while (performance.now() < end);
  return ms + OFFSET;
}

/** Returns once as many workers as `missing[0]` are in it together. */
export function barrier(missing: Int32Array): number {
  Atomics.sub(missing, 0, 1);
  Atomics.notify(missing, 0);
  for (let left; (left = Atomics.load(missing, 0)) > 0;) {
    if (Atomics.wait(missing, 0, left, 20_000) === 'timed-out') throw new Error(`${left} workers never came.`);
  }
  return threadId;
}

export const nothing: (begin: number, end: number) => void = () => {};

/** A chain of dependent multiplications, which touches no memory. */
export function hash(seed: number, steps: number): number {
  let state = seed;
  for (let step = 0; step < steps; step++) state = Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) ^ step;
  return state;
}

export function hashAll(begin: number, end: number, hashes: Int32Array, steps: number): void {
  for (let i = begin; i < end; i++) hashes[i] = hash(i, steps);
}
