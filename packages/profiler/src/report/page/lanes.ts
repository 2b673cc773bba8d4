// Gives every event a lane of its thread's track. The events of one lane do not overlap.
import { ASYNC } from '../data.js';
import type { Model } from './model.js';

export interface ThreadLanes {
  readonly name: string;
  /** The lanes of what crossed an `await`, and those of the stack of calls. */
  readonly async: readonly number[][];
  readonly nested: readonly number[][];
}

/** Puts each event in the first lane that is free, which for calls that nest is their depth. */
function fillLanes(events: readonly number[], { begin, end }: Model['events']): number[][] {
  const lanes: number[][] = [];
  // A server may have thousands of lanes, so a binary tree finds the free one. Node `n` has the children `2n` and
  // `2n + 1`, and holds the earliest time at which a lane under it is free. Lane `i` is the node `leaves + i`.
  let leaves = 1;
  let freeAt = new Float64Array(2).fill(-Infinity);
  const update = (lane: number): void => {
    freeAt[leaves + lane] = end[lanes[lane][lanes[lane].length - 1]];
    for (let n = (leaves + lane) >> 1; n > 0; n >>= 1) freeAt[n] = Math.min(freeAt[2 * n], freeAt[2 * n + 1]);
  };
  for (const event of events) {
    if (freeAt[1] > begin[event]) {
      leaves *= 2;
      freeAt = new Float64Array(2 * leaves).fill(-Infinity);
      lanes.forEach((_, lane) => update(lane));
    }
    let n = 1;
    while (n < leaves) n = freeAt[2 * n] <= begin[event] ? 2 * n : 2 * n + 1;
    (lanes[n - leaves] ??= []).push(event);
    update(n - leaves);
  }
  return lanes;
}

export function lanesByThread({ summary, events }: Model): ThreadLanes[] {
  const own = summary.threads.map((name) => ({ name, async: [] as number[], nested: [] as number[] }));
  events.thread.forEach((thread, event) => own[thread][events.flags[event] & ASYNC ? 'async' : 'nested'].push(event));
  return own.map(({ name, async, nested }) => ({
    name,
    async: fillLanes(async, events),
    nested: fillLanes(nested, events),
  }));
}
