import { HeddleError } from '@heddle/types';
import { bytesOf, handle, refuse, whole } from './error.js';
import type { Library } from './library.js';
import type { HipOptions } from './types.js';

/** This thread's allocations, through any `loadHip()`, each with the stat that it was counted in. */
const live = new Map<bigint, { bytes: number; stat: { update(delta: number): void } | undefined }>();

export function allocatedBytes(pointer: bigint): number {
  return live.get(pointer)?.bytes ?? 0;
}

export function malloc(library: Library, deviceStat: HipOptions['deviceStat'], bytes: number): bigint {
  whole("hipMalloc's size", bytes);
  // The stat is found first, so that a refusal leaks nothing. With no device, hipMalloc is left to say so.
  const device = new Int32Array(1);
  const stat =
    deviceStat && library.status('hipGetDevice', device) === 0 ? deviceStat('Allocated', device[0]) : undefined;
  const out = new BigUint64Array(1);
  library.call('hipMalloc', out, bytes);
  if (out[0] !== 0n) {
    live.set(out[0], { bytes, stat });
    stat?.update(bytes);
  }
  return out[0];
}

export function free(library: Library, pointer: bigint): void {
  const allocation = live.get(handle("hipFree's pointer", pointer));
  if (!allocation && pointer !== 0n) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `0x${pointer.toString(16)} is not a live allocation of this thread. Free each once, in the thread that made it.`,
    );
  }
  library.call('hipFree', pointer);
  live.delete(pointer);
  allocation?.stat?.update(-allocation.bytes);
}

type Memory = bigint | ArrayBufferView;

/** By `hipMemcpyKind`. */
const DIRECTIONS = ['HostToHost', 'HostToDevice', 'DeviceToHost', 'DeviceToDevice'];
export const DEVICE_TO_DEVICE = 3;

function kindOf(to: Memory, from: Memory): number {
  return (typeof from === 'bigint' ? 2 : 0) + (typeof to === 'bigint' ? 1 : 0);
}

function hostSize(to: Memory, from: Memory): number | undefined {
  return [from, to].find((side) => ArrayBuffer.isView(side))?.byteLength;
}

export function describeCopy(to: Memory, from: Memory, bytes?: number): { label: string; attributes: number[] } {
  return { label: DIRECTIONS[kindOf(to, from)], attributes: [bytes ?? hostSize(to, from) ?? NaN] };
}

function side(what: string, memory: Memory, bytes: number): bigint | Uint8Array {
  if (typeof memory === 'bigint') return handle(what, memory);
  if (!ArrayBuffer.isView(memory)) refuse(what, 'a device pointer, a typed array or a DataView', memory);
  if (bytes <= memory.byteLength) return bytesOf(memory);
  throw new HeddleError('OUT_OF_RANGE', `${what} holds ${memory.byteLength} bytes, not ${bytes}. Copy fewer.`);
}

/** The first four arguments of HIP's copies, checked so that none runs past the end of host memory. */
export function copyArguments(to: Memory, from: Memory, bytes = hostSize(to, from)): unknown[] {
  const size = whole("A copy's size", bytes);
  return [side("A copy's destination", to, size), side("A copy's source", from, size), size, kindOf(to, from)];
}
