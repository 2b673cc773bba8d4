import { inspect } from 'node:util';
import { onAttach, type ThreadValue } from '@heddle/per-thread';
import { HeddleError, optionChecker } from '@heddle/types';
import { NAMESPACE } from '../namespace.js';
import { declareKind, DEVICES, findKind, type Kind, markUsed, type StatKey, usedKeys } from './catalog.js';
import { StatCounter } from './stat-counter.js';

/** A process-wide amount of memory and its exact peak. Any thread can update and read it. */
export interface Stat extends StatKey {
  /** The sum of all threads' updates. */
  readonly current: number;
  /** The most that `current` has been since the start, or since `resetPeak()`. */
  readonly peak: number;
  /**
   * Adds a whole number of bytes, or subtracts if it is negative. The total is a signed 64-bit integer.
   *
   * @param label Tells listeners, such as a profile, what the bytes are for.
   */
  update(delta: number | bigint, label?: string): void;
  /** Like `update`, for memory that dies with the calling thread: what is left of it is taken off when that exits. */
  updateLocal(delta: number | bigint, label?: string): void;
  /** `current` and `peak` as bigints, which stay exact past 2^53. */
  exact(): { current: bigint; peak: bigint };
  /** Lowers the peak, and each thread's, to the current value. Returns the old peak. */
  resetPeak(): number;
  /** The balance of each live thread that has updated it, and that balance's own peak, by thread id. */
  byThread(): ThreadValue<{ current: number; peak: number }>[];
}

/** Settings of a kind of stat. Every thread that declares the kind must give the same. */
export interface StatOptions {
  /** Take a thread's balance off the total when it exits, as if every update were `updateLocal`. */
  readonly releaseOnExit?: boolean;
}

const checkOptions = optionChecker<StatOptions>('declareStat()', { releaseOnExit: true });

/** A signed 64-bit integer lies from minus this up to, but not including, this. */
const LIMIT = 2 ** 63;

class SharedStat implements Stat {
  readonly name: string;
  readonly device: number | undefined;
  readonly #releaseOnExit: boolean;
  #counter: StatCounter;

  constructor(kind: Kind, device: number | undefined) {
    this.name = kind.name;
    this.device = device;
    this.#releaseOnExit = kind.releaseOnExit;
    const open = (kind: Kind): StatCounter =>
      new StatCounter(`${NAMESPACE}:stat:${device ?? 'host'}:${kind.name}`, markUsed(kind, device));
    this.#counter = open(kind);
    onAttach(() => {
      declareKind(kind.name, kind.releaseOnExit);
      const before = this.#counter;
      this.#counter = open(findKind(kind.name));
      before.moveTo(this.#counter);
    });
  }

  get current(): number {
    return Number(this.#counter.read().current);
  }

  get peak(): number {
    return Number(this.#counter.read().peak);
  }

  update(delta: number | bigint, label?: string): void {
    this.#counter.add(this.#toInt64(delta), this.#releaseOnExit, label);
  }

  updateLocal(delta: number | bigint, label?: string): void {
    this.#counter.add(this.#toInt64(delta), true, label);
  }

  exact(): { current: bigint; peak: bigint } {
    return this.#counter.read();
  }

  resetPeak(): number {
    return Number(this.#counter.resetPeak());
  }

  byThread(): ThreadValue<{ current: number; peak: number }>[] {
    return this.#counter.byThread();
  }

  #toInt64(delta: number | bigint): bigint {
    // This is the fast path: V8 converts a 32-bit integer to a bigint inline, and any other number by a runtime call.
    if (typeof delta === 'number' && (delta | 0) === delta) return BigInt(delta | 0);
    return this.#checkLarge(delta);
  }

  #checkLarge(delta: number | bigint): bigint {
    const whole = typeof delta === 'bigint' || Number.isInteger(delta);
    if (whole && delta >= -LIMIT && delta < LIMIT) return BigInt(delta);
    throw new HeddleError(
      whole ? 'OUT_OF_RANGE' : 'INVALID_ARGUMENT',
      `Cannot update the stat "${this.name}" by ${inspect(delta)}. Give a whole number of bytes that fits in 64 bits.`,
    );
  }
}

/** This thread's handles: for each kind, the host's and then the devices'. */
const handles = new Map<string, (Stat | undefined)[]>();

function lookUp(name: string, device: number | undefined): Stat {
  const location = (device ?? -1) + 1;
  const known = handles.get(name) ?? [];
  if (known[location]) return known[location];
  const stat = (known[location] = new SharedStat(findKind(name), device));
  handles.set(name, known);
  return stat;
}

/** The host's stat of this kind: `Allocated`, `Reserved`, or a declared one. On a hot path, keep the result. */
export function hostStat(name: string): Stat {
  return lookUp(name, undefined);
}

/** A device's stat of this kind. Devices are numbered 0 to 15. On a hot path, keep the result. */
export function deviceStat(name: string, device: number): Stat {
  if (!Number.isInteger(device) || device < 0 || device >= DEVICES) {
    throw new HeddleError(
      'OUT_OF_RANGE',
      `There is no device ${inspect(device)} for the stat ${inspect(name)}. Give an id from 0 to ${DEVICES - 1}.`,
    );
  }
  return lookUp(name, device);
}

/** Adds a kind of stat, for the host and every device, in all threads. It may be repeated. Returns the host's stat. */
export function declareStat(name: string, options: StatOptions = {}): Stat {
  checkOptions(options);
  if (typeof name !== 'string' || name === '') {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `A stat's name must be a string that is not empty, not ${inspect(name)}.`,
    );
  }
  declareKind(name, Boolean(options.releaseOnExit));
  return hostStat(name);
}

/** The stats that any thread has looked up: kinds in the order declared, and the host before the devices. */
export function listStats(): Stat[] {
  return usedKeys().map(({ name, device }) => lookUp(name, device));
}
