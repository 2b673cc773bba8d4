/*
 * How text travels in a numeric log. Labels and details repeat, so they are interned. But interned strings are never
 * freed, and users make labels out of request ids, so past a budget text is *spelled out* in the log instead: slower,
 * but nothing is lost and the process's string table keeps room for its other users.
 */
import { intern, onAttach, registryLimits, sharedBlock } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { NAMESPACE } from '../namespace.js';
import { STRING_IDS } from './switches.js';

const MAX_INTERNED_LENGTH = 1024;
const BUDGET = registryLimits().strings / 4;

/** How many texts have been interned (one word), then a byte for each id, so that each is counted once. */
const spent = sharedBlock(`${NAMESPACE} texts`, 4 + STRING_IDS);
const ids = new Map<string, number>();
onAttach(() => ids.clear());

/** NaN for no text, its interned id, or minus its length if it has to be spelled out. */
export function textCode(text: string | undefined): number {
  if (text === undefined) return NaN;
  return ids.get(text) ?? internWithinBudget(text);
}

function internWithinBudget(text: string): number {
  if (text === '') return 0;
  if (text.length > MAX_INTERNED_LENGTH || spent.i32[0] >= BUDGET) return -text.length;
  try {
    const id = intern(text);
    if (Atomics.exchange(spent.u8, 4 + id, 1) === 0) Atomics.add(spent.i32, 0, 1);
    ids.set(text, id);
    return id;
  } catch (error) {
    if (!(error instanceof HeddleError) || error.code !== 'RESOURCE_EXHAUSTED') throw error;
    Atomics.store(spent.i32, 0, Math.ceil(BUDGET));
    return -text.length;
  }
}

/** A float holds three UTF-16 code units exactly. */
export const UNITS_PER_NUMBER = 3;

/** The code units of `text` from `at` as one number, with zeros for those past its end. */
export function pack(text: string, at: number): number {
  if (at >= text.length) return 0;
  return text.charCodeAt(at) + (text.charCodeAt(at + 1) | 0) * 2 ** 16 + (text.charCodeAt(at + 2) | 0) * 2 ** 32;
}

export function unpack(packed: number): string {
  return String.fromCharCode(packed % 2 ** 16, (packed / 2 ** 16) % 2 ** 16, packed / 2 ** 32);
}
