import { inspect } from 'node:util';
import { isAnyArrayBuffer } from 'node:util/types';
import { HeddleError, optionChecker } from '@heddle/types';
import { hostStat, type Stat } from './stats/stat.js';

/** How `track()` counts a buffer. */
export interface TrackOptions {
  /** Where it counts. The host's `Allocated` by default. */
  readonly stat?: Stat;
  /** Tells listeners, such as a profile, what the bytes are for. */
  readonly label?: string;
}

/** What was added for one buffer. It must not refer to the buffer, or that would never be collected. */
interface Entry {
  readonly stat: Stat;
  readonly bytes: number;
  readonly label: string | undefined;
}

const checkOptions = optionChecker<TrackOptions>('track()', { stat: true, label: true });

const subtract = ({ stat, bytes, label }: Entry): void => stat.updateLocal(-bytes, label);
const entries = new WeakMap<ArrayBufferLike, Entry>();
const finalizers = new FinalizationRegistry(subtract);

function refuse(what: string, value: unknown, expected: string): never {
  throw new HeddleError('INVALID_ARGUMENT', `${what} is ${inspect(value, { depth: 0 })}. Give ${expected}.`);
}

function bufferOf(caller: string, given: unknown): ArrayBufferLike {
  if (ArrayBuffer.isView(given)) return given.buffer;
  if (isAnyArrayBuffer(given)) return given;
  refuse(`The buffer for ${caller}`, given, 'an ArrayBuffer, a SharedArrayBuffer or a view of one');
}

/**
 * Counts a buffer's bytes until the garbage collector takes it, `untrack()` is called or this thread exits, and returns
 * its argument. A view stands for the whole buffer under it, since it keeps all of that alive. A buffer counts once in
 * a thread: tracking it again replaces its size, stat and label.
 *
 * @example
 * const pixels = track(new Uint8Array(width * height), { label: 'pixels' });
 */
export function track<Tracked extends ArrayBufferLike | ArrayBufferView>(
  buffer: Tracked,
  options: TrackOptions = {},
): Tracked {
  const target = bufferOf('track()', buffer);
  if (typeof options !== 'object' || options === null || 'updateLocal' in options) {
    refuse('The second argument of track()', options, 'options, such as { stat, label }');
  }
  checkOptions(options);
  const { stat = hostStat('Allocated'), label } = options;
  if (typeof stat?.updateLocal !== 'function')
    refuse('The stat for track()', stat, 'a result of hostStat() or deviceStat()');
  if (label !== undefined && typeof label !== 'string') refuse('The label for track()', label, 'a string');
  const entry = { stat, bytes: target.byteLength, label };
  const before = entries.get(target);
  if (before?.stat === stat && before.bytes === entry.bytes && before.label === label) return buffer;
  // The old entry comes off first, or the peak would count the buffer twice.
  untrack(target);
  stat.updateLocal(entry.bytes, label);
  entries.set(target, entry);
  finalizers.register(target, entry, entry);
  return buffer;
}

/** Takes a tracked buffer's bytes off now, as suits one that is transferred. Returns whether this thread tracked it. */
export function untrack(buffer: ArrayBufferLike | ArrayBufferView): boolean {
  const target = bufferOf('untrack()', buffer);
  const entry = entries.get(target);
  if (!entry) return false;
  entries.delete(target);
  finalizers.unregister(entry);
  subtract(entry);
  return true;
}
