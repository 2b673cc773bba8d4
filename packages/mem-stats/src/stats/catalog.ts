/*
 * The kinds of stat, in a block that all threads share. A kind is two words:
 *
 *   interned name * 2 + releaseOnExit | a bit for each location (the host, then the devices) that has been looked up
 *
 * A thread declares a kind by compare-and-swap into the first empty entry. Entries never change, so two threads that
 * declare the same name find the same entry.
 */
import { inspect } from 'node:util';
import { intern, internedString, onAttach, sharedBlock } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { NAMESPACE } from '../namespace.js';

export const DEVICES = 16;
const MAX_KINDS = 256;
const BUILT_IN = ['Allocated', 'Reserved'];

/** Which memory a stat counts. */
export interface StatKey {
  /** The kind, such as `Allocated`. */
  readonly name: string;
  /** The device's id, or undefined for the host. */
  readonly device: number | undefined;
}

export interface Kind {
  readonly name: string;
  readonly releaseOnExit: boolean;
  readonly index: number;
}

const entries = (): Int32Array => sharedBlock(`${NAMESPACE}:kinds`, MAX_KINDS * 8).i32;
const locationOf = (device: number | undefined): number => (device ?? -1) + 1;
const deviceAt = (location: number): number | undefined => (location === 0 ? undefined : location - 1);

function decode(word: number, index: number): Kind {
  return { name: internedString(word >> 1), releaseOnExit: (word & 1) === 1, index };
}

function findOrInsert(name: string, releaseOnExit: boolean): Kind {
  const wanted = intern(name) * 2 + Number(releaseOnExit);
  const words = entries();
  for (let index = 0; index < MAX_KINDS; index++) {
    const word = Atomics.compareExchange(words, 2 * index, 0, wanted) || wanted;
    if (word === wanted) return decode(word, index);
    if (word >> 1 !== wanted >> 1) continue;
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The stat "${name}" is already declared with releaseOnExit: ${!releaseOnExit}. ` +
        'Declare it the same way everywhere, or use another name.',
    );
  }
  throw new HeddleError('RESOURCE_EXHAUSTED', `Cannot declare the stat "${name}": the limit is ${MAX_KINDS} kinds.`);
}

/** Every declared kind, by index. */
function kinds(): Kind[] {
  for (const name of BUILT_IN) findOrInsert(name, false);
  const words = entries();
  const found: Kind[] = [];
  for (let index = 0; index < MAX_KINDS; index++) {
    const word = Atomics.load(words, 2 * index);
    if (word === 0) break;
    found.push(decode(word, index));
  }
  return found;
}

const declaredHere = new Map<string, boolean>();

export function declareKind(name: string, releaseOnExit: boolean): void {
  kinds(); // The built-in kinds come first, so that nobody can declare them differently.
  findOrInsert(name, releaseOnExit);
  declaredHere.set(name, releaseOnExit);
}

onAttach(() => declaredHere.forEach((releaseOnExit, name) => declareKind(name, releaseOnExit)));

export function findKind(name: string): Kind {
  const known = kinds();
  const kind = known.find((kind) => kind.name === name);
  if (kind) return kind;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `There is no stat called ${inspect(name)}. Use one of ${known.map((kind) => kind.name).join(', ')}, ` +
      'or call declareStat() first.',
  );
}

/** Lists a stat from now on, and returns the number that stands for it in the log of changes. */
export function markUsed(kind: Kind, device: number | undefined): number {
  Atomics.or(entries(), 2 * kind.index + 1, 1 << locationOf(device));
  return kind.index * (DEVICES + 1) + locationOf(device);
}

/** The inverse of `markUsed`. */
export function keyOf(id: number): StatKey {
  const index = Math.floor(id / (DEVICES + 1));
  return { name: decode(Atomics.load(entries(), 2 * index), index).name, device: deviceAt(id % (DEVICES + 1)) };
}

export function usedKeys(): StatKey[] {
  return kinds().flatMap(({ name, index }) => {
    const used = Atomics.load(entries(), 2 * index + 1);
    const locations = Array.from({ length: DEVICES + 1 }, (_, location) => location).filter(
      (location) => used & (1 << location),
    );
    return locations.map((location) => ({ name, device: deviceAt(location) }));
  });
}
