import { readlinkSync, statSync } from 'node:fs';

/** The kernel's id for this thread, or 0 where there is no `/proc` to ask. */
export function osThreadId(): number {
  if (process.platform !== 'linux') return 0;
  try {
    const id = Number(readlinkSync('/proc/thread-self').split('/').at(-1));
    // The id is used only if /proc lists it now. Otherwise `osThreadEnded` would take this live thread for dead.
    return statSync(`/proc/self/task/${id}`).isDirectory() ? id : 0;
  } catch {
    return 0;
  }
}

/** True only if the thread has certainly ended. */
export function osThreadEnded(id: number): boolean {
  if (id === 0) return false;
  try {
    return !statSync(`/proc/self/task/${id}`, { throwIfNoEntry: false }) && statSync('/proc/self/task').isDirectory();
  } catch {
    return false;
  }
}
