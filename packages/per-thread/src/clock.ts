import { arena } from './registry/registry.js';

// Taken now, so that a test runner's fake timers do not put one thread on another clock.
const { hrtime } = process;

/** Nanoseconds since the registry was made. The clock is monotonic, and the same in every thread. */
export function nowNs(): number {
  const time = hrtime();
  return (time[0] - arena.originSeconds) * 1e9 + (time[1] - arena.originNanoseconds);
}
