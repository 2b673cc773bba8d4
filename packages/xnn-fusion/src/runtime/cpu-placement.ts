// Keeps the pool's threads on different CPUs during a run. The *driver* is the thread that goes through a program's
// steps, and the *helpers* are the workers that take some of each step's items.
//
// Linux tends to wake a thread on the CPU of the one that woke it, above all while the caller of the run still holds
// the other CPU. The helper then waits there for milliseconds, though the other CPU has gone idle. So a helper that
// finds itself on the driver's CPU leaves it, and the driver moves a helper that has not started at all.
//
// The shared words are:
//
//   0         the driver's CPU, which the driver writes before each parallel loop
//   2h        the system's thread id of helper h
//   2h + 1    a flag that helper h sets when it works, and the driver clears
//
// All of these are hints. A stale value costs one needless system call, so the words need no atomic access.
import { loadSystem } from './system/load.js';
import type { System, Threads } from './system/system.js';

const CPU = 0;
const MOST_HELPERS = 255;
export const PLACEMENT_WORDS = 2 * (MOST_HELPERS + 1);

/** How often the driver checks for late helpers. One that was woken on a free CPU has started after this long. */
const CHECK_EVERY_MS = 0.12;
/** With more threads than CPUs, sharing one cannot be helped, so threads are moved only this often. */
const MOVE_EVERY_MS = 1;
/** The most helpers to move at once. If more are late, the work is too small for them or the machine is busy. */
const MOST_MOVED = 2;

/** The system calls that move threads. Only Linux has them here, and other systems place threads themselves. */
const placer = (): Threads | undefined => (loadSystem() as System).threads;

let ownId = 0;
let movedAt = -Infinity;
let checkedAt = -Infinity;

/** Tells the helpers which CPU to stay off. The driver calls it before each parallel loop. */
export function publishDriverCpu(words: Int32Array): void {
  words[CPU] = placer()?.currentCpu() ?? 0;
}

/**
 * Notes that a helper is working, and moves it if it is on the driver's CPU. A helper calls it before each chunk of
 * items.
 */
export function markHelperActive(words: Int32Array, helper: number): void {
  const system = placer();
  if (!system) return;
  // A write would evict this cache line from every other thread, so the words are written only when they change.
  if (helper < MOST_HELPERS && words[2 * helper + 1] === 0) {
    words[2 * helper] = ownId ||= system.currentThread();
    words[2 * helper + 1] = 1;
  }
  if (system.currentCpu() !== words[CPU] || performance.now() - movedAt < MOVE_EVERY_MS) return;
  movedAt = performance.now();
  system.leaveCpu(words[CPU]);
}

/**
 * Moves the helpers that have done no work since the last check off the driver's CPU, where they are probably waiting.
 * The driver calls it before each chunk of items. `threads` counts the driver too.
 */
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
