// Lies in each installation, so that it imports that installation's packages.
import { defineDomain } from '@heddle/hip-callbacks';
import { hostStat } from '@heddle/mem-stats';
import { currentTask, participantIndex } from '@heddle/tasking';

export const count = (bytes) => hostStat('Allocated').update(bytes);
export const trace = (label) => defineDomain('both', ['call']).scope('call', { label }).end();
export const isInTask = () => currentTask() !== undefined;

export function add(begin, end, cells, amount) {
  for (let i = begin; i < end; i++) cells[i] += amount;
}

/** Holds each thread in its first piece until both have one, then notes which participant it is. */
export function meet(begin, end, arrived, seen) {
  Atomics.add(arrived, 0, 1);
  Atomics.notify(arrived, 0);
  Atomics.wait(arrived, 0, 1);
  seen[begin] = participantIndex();
}
