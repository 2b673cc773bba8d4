import { traceChannels } from './channels.js';
import { GcObserver } from './gc.js';

/** Overlapping profiles share one set of observers, or each would record every request twice. */
let shared: { users: number; readonly gc: GcObserver; readonly stopChannels: () => void } | undefined;

/** Traces what Node.js does on this thread, in the domain `node`. Call the function that it returns once, to stop. */
export function traceRuntime(): () => void {
  const observers = (shared ??= { users: 0, gc: new GcObserver(), stopChannels: traceChannels() });
  observers.users++;
  return () => {
    observers.gc.flush();
    if (--observers.users > 0) return;
    observers.gc.disconnect();
    observers.stopChannels();
    shared = undefined;
  };
}
