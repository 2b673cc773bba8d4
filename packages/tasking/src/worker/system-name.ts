import { writeFileSync } from 'node:fs';

/** Linux keeps this many bytes of a thread's name. */
const NAME_BYTES = 15;

/** Names the calling thread for `top -H`, perf and debuggers, on Linux. A long name is cut before its number. */
export function setSystemThreadName(poolName: string, seat: number): void {
  if (process.platform !== 'linux') return;
  const suffix = `.${seat}`;
  const { read } = new TextEncoder().encodeInto(poolName, new Uint8Array(NAME_BYTES - suffix.length));
  try {
    writeFileSync('/proc/thread-self/comm', poolName.slice(0, read) + suffix);
  } catch {
    // A sandbox may hide /proc, or forbid writing. The worker does its work without the name.
  }
}
