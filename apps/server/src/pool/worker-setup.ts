// The initializer of the pool's workers.
import { getPriority, setPriority } from 'node:os';

/** Gives a worker a tenth of the event loop's claim on a core that both want. */
const NICENESS = 10;
const LOWEST_PRIORITY = 19;

/** On Linux a priority belongs to one thread. Elsewhere it belongs to the process, so it is left alone. */
export function yieldToEventLoop(): void {
  if (process.platform !== 'linux') return;
  try {
    setPriority(Math.min(getPriority() + NICENESS, LOWEST_PRIORITY));
  } catch {
    // A sandbox may forbid it. The server then works as before, with slower health checks under load.
  }
}
