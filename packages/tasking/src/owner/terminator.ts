import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Worker } from 'node:worker_threads';
import type { RequireGate } from '../shared/require-gate.js';

/** How long a worker inside `require` gets to end itself. The module that it loads may never finish. */
const REQUIRE_GRACE_MS = 500;

/** The gates of this thread's live workers, in all pools. */
const gates = new Set<RequireGate>();

/** Node terminates a thread's workers when that thread ends. */
function closeGates(): void {
  const deadline = performance.now() + REQUIRE_GRACE_MS;
  for (const gate of [...gates].filter((each) => !each.close())) gate.wait(deadline - performance.now());
}

/** Gives the function that ends a thread, at once unless it is inside `require`. `RequireGate` has the reason. */
export function terminator(thread: Worker, gate: RequireGate): () => void {
  let timer: NodeJS.Timeout | undefined;
  if (gates.add(gate).size === 1) process.on('exit', closeGates);
  thread.once('exit', () => {
    clearTimeout(timer);
    gates.delete(gate);
    if (gates.size === 0) process.off('exit', closeGates);
  });
  const terminate = () => void thread.terminate();
  return () => {
    if (gate.close()) terminate();
    else timer ??= setTimeout(terminate, REQUIRE_GRACE_MS);
  };
}
