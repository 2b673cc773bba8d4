import { inspect } from 'node:util';
import { type ErrorCode, HeddleError } from '@heddle/types';

/** The values of `hipError_t` that have a closer match than FAILED_PRECONDITION. */
const KNOWN: Readonly<Record<number, readonly [code: ErrorCode, advice: string]>> = {
  1: ['INVALID_ARGUMENT', 'Check its arguments.'],
  2: ['RESOURCE_EXHAUSTED', 'Free some device memory, or ask for less.'],
  100: ['UNAVAILABLE', 'HIP found no GPU. Check the driver, and this user’s access to the device.'],
  101: ['UNAVAILABLE', 'There is no such GPU. See getDeviceCount().'],
  301: ['NOT_FOUND', 'Check the path.'],
  500: ['NOT_FOUND', 'Check the name. A kernel that is not extern "C" has a mangled one.'],
  801: ['UNIMPLEMENTED', 'This device or runtime does not support the call.'],
};

/** A status other than `hipSuccess` from the runtime. */
export class HipError extends HeddleError {
  /** The `hipError_t`, such as 100. */
  readonly status: number;
  /** The runtime's name for it, such as `hipErrorNoDevice`. */
  readonly statusName: string;

  /** `op` is the runtime's name for the function that failed. */
  constructor(op: string, status: number, statusName: string) {
    const [code, advice] = KNOWN[status] ?? ['FAILED_PRECONDITION', 'See hipError_t in the HIP reference.'];
    super(code, `${op} failed with ${statusName} (${status}). ${advice}`);
    this.status = status;
    this.statusName = statusName;
  }
}

export function refuse(what: string, wanted: string, value: unknown): never {
  throw new HeddleError('INVALID_ARGUMENT', `${what} must be ${wanted}, not ${inspect(value)}.`);
}

// The foreign call would wrap or truncate a bad value without a word, so each is checked first.

export function whole(what: string, value: unknown, min = 0, max = Number.MAX_SAFE_INTEGER): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  refuse(what, `a whole number from ${min} to ${max}`, value);
}

export function handle(what: string, value: unknown): bigint {
  if (typeof value === 'bigint' && BigInt.asUintN(64, value) === value) return value;
  refuse(what, 'a bigint that HIP gave out', value);
}

export function text(what: string, value: unknown): string {
  if (typeof value === 'string' && value !== '' && !value.includes('\0')) return value;
  refuse(what, 'a string that is not empty and has no NUL', value);
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}
