import { arena } from './registry/registry.js';

// The real function is captured at import. A test runner's fake timers would otherwise put one thread on another clock.
const { hrtime } = process;

/** Nanoseconds since the registry was made. The clock is monotonic, and the same in every thread. */
export function nowNs(): number {
  const time = hrtime();
  return (time[0] - arena.originSeconds) * 1e9 + (time[1] - arena.originNanoseconds);
}
