// Converts between the clock of `nowNs()` and the clocks that Node and OpenTelemetry use.
import { performance } from 'node:perf_hooks';
import { nowNs } from '@heddle/per-thread';

/** The thread may be preempted between two readings of the clocks, so the closest of a few pairs is taken. */
const ATTEMPTS = 5;

/** What `nowNs()` read when `performance.now()` was 0. Both clocks are monotonic, so only `attach()` changes it. */
export function performanceOriginNs(): number {
  let best = { origin: 0, gap: Infinity };
  for (let i = 0; i < ATTEMPTS; i++) {
    const before = nowNs();
    const ms = performance.now();
    const gap = nowNs() - before;
    if (gap < best.gap) best = { origin: Math.round(before + gap / 2 - ms * 1e6), gap };
  }
  return best.origin;
}

/** Gives the seconds and nanoseconds since 1970 of a time from `nowNs()`. */
export type WallClock = (time: number) => [seconds: number, nanoseconds: number];

/** `Date.now()` is cut to whole milliseconds. A larger difference from it means that the system's clock has moved. */
const MAX_DRIFT_MS = 2;

/** Reads the system's clock. That can be set, and runs on while a machine sleeps, so a long program reads it again. */
export function wallClock(): WallClock {
  // Being preempted between the two clocks can only lower a reading, so the highest is the truest.
  const readings = Array.from({ length: ATTEMPTS }, () => Date.now() - (performance.timeOrigin + performance.now()));
  const drift = Math.max(...readings);
  const originMs = performance.timeOrigin + (Math.abs(drift) > MAX_DRIFT_MS ? drift : 0);
  // Nanoseconds since 1970 do not fit in a float, so the whole seconds are kept apart.
  const originSeconds = Math.floor(originMs / 1000);
  const offset = Math.round((originMs - originSeconds * 1000) * 1e6) - performanceOriginNs();
  return (time) => {
    const nanoseconds = Math.round(time + offset);
    const seconds = Math.floor(nanoseconds / 1e9);
    return [originSeconds + seconds, nanoseconds - seconds * 1e9];
  };
}
