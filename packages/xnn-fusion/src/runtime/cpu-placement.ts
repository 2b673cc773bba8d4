// Keeps the threads of a run on different CPUs.
//
// Linux tends to wake a thread on the CPU of the one that woke it, above all while the caller of the run still holds the
// other CPU. The helper then waits there for milliseconds, though the other CPU has gone idle. So a helper that finds
// itself on the driver's CPU leaves it, and the driver sends away a helper that has not turned up at all.
//
// Words    CPU                 where the driver is; it writes this before each loop
//          then, for each helper, its system thread id and a flag that it sets when it works and the driver clears
//
// All of it is advice. A stale value costs a system call, so plain reads and writes will do.
import { loadSystem } from './system/load.js';
import type { System, Threads } from './system/system.js';

const CPU = 0;
const MOST_HELPERS = 255;
export const PLACEMENT_WORDS = 2 * (MOST_HELPERS + 1);

/** How often the driver looks. A helper that was woken on a free CPU has arrived after this long. */
const CHECK_EVERY_MS = 0.12;
/** With more threads than CPUs, sharing one cannot be helped, so threads are moved only this often. */
const MOVE_EVERY_MS = 1;
/** More helpers than this are missing only if the work is too small for them, or the machine is busy. */
const MOST_MOVED = 2;

/** Other systems than Linux are left to place threads themselves. */
const placer = (): Threads | undefined => (loadSystem() as System).threads;

let ownId = 0;
let movedAt = -Infinity;
let checkedAt = -Infinity;

/** The driver calls this before each loop. */
export function publishDriverCpu(words: Int32Array): void {
  words[CPU] = placer()?.currentCpu() ?? 0;
}

/** A helper calls this before each piece of work. */
export function markHelperActive(words: Int32Array, helper: number): void {
  const system = placer();
  if (!system) return;
  // Writing only what has changed leaves the line in every thread's cache.
  if (helper < MOST_HELPERS && words[2 * helper + 1] === 0) {
    words[2 * helper] = ownId ||= system.currentThread();
    words[2 * helper + 1] = 1;
  }
  if (system.currentCpu() !== words[CPU] || performance.now() - movedAt < MOVE_EVERY_MS) return;
  movedAt = performance.now();
  system.leaveCpu(words[CPU]);
}

/** The driver calls this before each piece of work that it shares with `threads` less one helpers. */
export function moveLateHelpers(words: Int32Array, threads: number): void {
  const now = performance.now();
  if (now - checkedAt < CHECK_EVERY_MS) return;
  const mayMove = now - movedAt >= MOVE_EVERY_MS;
  for (let helper = 1, moved = 0; helper < Math.min(threads, MOST_HELPERS); helper++) {
    if (words[2 * helper + 1] === 0 && words[2 * helper] !== 0 && mayMove && moved++ < MOST_MOVED) {
      placer()?.leaveCpu(words[CPU], words[2 * helper]);
      movedAt = now;
    }
    words[2 * helper + 1] = 0;
  }
  checkedAt = now;
}
