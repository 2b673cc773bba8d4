import { isSharedArrayBuffer } from 'node:util/types';
import type { Worker } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import { watch } from '../threads/threads.js';
import { Arena, LAYOUT_VERSION } from './arena.js';
import { arena, isAttached, moveTo, type RegistryHandle } from './registry.js';

/**
 * A handle to send to a Worker that is older than this thread's import, for it to `attach()`.
 *
 * @param worker The Worker that it is for. Passing it lets this thread see that Worker exit, on every system.
 */
export function registryHandle(worker?: Worker): RegistryHandle {
  if (worker) watch(worker);
  return { layoutVersion: LAYOUT_VERSION, buffer: arena.buffer };
}

/**
 * Moves this thread, and the Workers that it starts from now on, to the handle's registry. It does nothing if the
 * thread is there already. Existing handles follow, and bring this thread's struct values and counts along.
 */
export function attach(handle: RegistryHandle): void {
  if (!isSharedArrayBuffer(handle?.buffer) || typeof handle.layoutVersion !== 'number') {
    throw new HeddleError('INVALID_ARGUMENT', 'attach() needs the result of registryHandle() from another thread.');
  }
  if (handle.layoutVersion !== LAYOUT_VERSION) {
    throw new HeddleError(
      'FAILED_PRECONDITION',
      `The handle has memory layout ${handle.layoutVersion}, but this copy of @heddle/per-thread uses layout ` +
        `${LAYOUT_VERSION}. Use the same version in both threads.`,
    );
  }
  if (isAttached() && new Arena(handle.buffer).creatorId !== arena.creatorId) {
    throw new HeddleError(
      'FAILED_PRECONDITION',
      'This thread already shares another registry. Send its registryHandle() the other way instead.',
    );
  }
  moveTo(handle.buffer);
}
