import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { roundUp } from './registry/arena.js';
import { type Declaration, handleFor, locate, quoteName } from './registry/directory.js';
import { onMove } from './registry/registry.js';

/**
 * Views of the same process-wide bytes, for plain reads and for `Atomics`. `attach()` replaces the views, so read them
 * from the block at each use (`block.i32[0]`), or fetch them again in `onAttach()`.
 */
export interface SharedBlock {
  /** As bytes. */
  readonly u8: Uint8Array;
  /** As 32-bit integers, which `Atomics.wait` takes. */
  readonly i32: Int32Array;
  /** As floats, for plain reads and writes only. */
  readonly f64: Float64Array;
  /** As 64-bit integers. */
  readonly i64: BigInt64Array;
}

function viewsOf(declaration: Declaration, bytes: number): SharedBlock {
  const { arena, address } = locate(declaration, bytes / 4);
  return {
    u8: new Uint8Array(arena.buffer, address * 4, bytes),
    i32: new Int32Array(arena.buffer, address * 4, bytes / 4),
    f64: new Float64Array(arena.buffer, address * 4, bytes / 8),
    i64: new BigInt64Array(arena.buffer, address * 4, bytes / 8),
  };
}

/**
 * Zeroed shared memory that every thread finds by name, for flags, totals and id counters. Put a version in the name
 * if the meaning of its bytes may change between releases.
 *
 * @param bytes Its size, which is rounded up to a multiple of 8.
 */
export function sharedBlock(name: string, bytes: number): SharedBlock {
  const quoted = quoteName(name);
  if (!Number.isSafeInteger(bytes) || bytes < 1) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The size of the block ${quoted} must be a whole number of bytes above 0, not ${inspect(bytes)}.`,
    );
  }
  const declaration: Declaration = { kind: 'block', name: quoted, layout: `${bytes} bytes` };
  return handleFor(declaration, () => {
    const block = viewsOf(declaration, roundUp(bytes, 8));
    onMove(() => Object.assign(block, viewsOf(declaration, roundUp(bytes, 8))));
    return block;
  });
}
