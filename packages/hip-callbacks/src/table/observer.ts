import type { Call } from '../call.js';

/** Follows an op's calls without taking a slot, for an audience that comes and goes without telling the table. */
export interface Observer {
  /** Asked on every call, so it must not allocate. */
  isListening(): boolean;
  observe(call: Call, args: readonly unknown[] | undefined): Observation;
}

/** One observed call: one of the two starts, `suspend` if it outlives its synchronous part, and then `exit`. */
export interface Observation {
  start(): void;
  startAround<T>(body: () => T): T;
  suspend(): void;
  exit(call: Call): void;
}
