import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import type { Arena } from './arena.js';
import { isExhausted } from './limits.js';
import { arena, perArena } from './registry.js';
import { Table } from './table.js';

export type MetricKind = 'counter' | 'gauge' | 'histogram';

/** A named thing in the arena. Two threads that give the same kind and name get the same memory. */
export interface Declaration {
  readonly kind: 'struct' | 'event log' | 'block' | MetricKind | `${MetricKind} help`;
  readonly name: string;
  /** Everything that decides how its memory is read, in words fit for an error. For a help entry, the text. */
  readonly layout: string;
}

/**
 * How far each class of entry may take the directory past its limit, as a fraction of its size. Each class has more
 * than the one before it, so no flood of one class can shut out the later ones.
 */
export const HEADROOM = {
  user: 0,
  /** The overflow series and help texts of users' metrics. */
  overflow: 1 / 8,
  /** Heddle's own series, whose labels may come from users, as a pool's name does. */
  ownSeries: 2 / 8,
  /** What Heddle's packages need in order to load and to count overflow. */
  essential: 3 / 8,
};

/** What users' series leave free of the arena. A third of it is enough for Heddle's packages, which load in 1.5 MiB. */
const RESERVED_BYTES = 6 * 2 ** 20;

/** Whether the bytes that are left are kept for classes with more headroom. Each class may use a further third. */
export function isShortOfBytes(headroom: number): boolean {
  return arena.freeBytes < Math.min(RESERVED_BYTES, arena.limits.bytes / 4) * (1 - headroom / HEADROOM.essential);
}

/** Whether a quoted name is one of Heddle's own, which start with `@heddle/` or `heddle_`. */
export function isOwnName(quoted: string): boolean {
  return quoted.startsWith('"@heddle/') || quoted.startsWith('"heddle_');
}

const directory = perArena((arena) => new Table(arena, 'registries'));
const handles = new Map<string, { layout: string; handle: unknown }>();

export function describe({ kind, name }: Declaration): string {
  return `${kind} ${name}`;
}

/** Checks a user's name and quotes it, which also keeps it distinct from any labels that follow. */
export function quoteName(name: string): string {
  if (typeof name === 'string' && name !== '') return JSON.stringify(name);
  throw new HeddleError('INVALID_ARGUMENT', `A name must be a string that is not empty, not ${inspect(name)}.`);
}

export function checkLayout(declaration: Declaration, existing: string): void {
  if (existing === declaration.layout) return;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `The ${describe(declaration)} already has the layout ${existing}, but was now given ${declaration.layout}. ` +
      'Use one layout everywhere, or another name.',
  );
}

/** Where a declaration's memory lies. */
export interface Allocation {
  readonly arena: Arena;
  readonly address: number;
}

function allocationAt(cell: number, declaration: Declaration): Allocation {
  checkLayout(declaration, directory().metadata(cell));
  return { arena, address: directory().payload(cell) };
}

/** Finds the declaration's memory in the current arena, or makes it with `words` zeroed words. */
export function locate(declaration: Declaration, words: number): Allocation {
  const key = describe(declaration);
  const headroom = isOwnName(declaration.name) ? HEADROOM.essential : HEADROOM.user;
  const cell = directory().insert(key, `the ${key}`, declaration.layout, words, headroom);
  if (cell < 0) throw directory().fullError(`the ${key}`);
  return allocationAt(cell, declaration);
}

/** Enters a declaration unless its kind and name exist. Returns the cell, or -1 if entries or bytes have run out. */
export function tryDeclare(declaration: Declaration, words: number, headroom: number): number {
  const key = describe(declaration);
  try {
    // With no headroom at all, only an entry that exists already is found.
    const allowed = isShortOfBytes(headroom) ? -Infinity : headroom;
    return directory().insert(key, `the ${key}`, declaration.layout, words, allowed);
  } catch (error) {
    if (isExhausted(error)) return -1;
    throw error;
  }
}

/** Like `locate`, but returns undefined if there is no room. */
export function tryLocate(declaration: Declaration, words: number, headroom: number): Allocation | undefined {
  const cell = tryDeclare(declaration, words, headroom);
  return cell < 0 ? undefined : allocationAt(cell, declaration);
}

/** All that any thread has declared in the current arena. */
export function declarations(): Declaration[] {
  const table = directory();
  return table.usedCells().map((cell) => {
    const key = table.key(cell);
    const quote = key.indexOf('"');
    return {
      kind: key.slice(0, quote - 1) as Declaration['kind'],
      name: key.slice(quote),
      layout: table.metadata(cell),
    };
  });
}

/** This thread's one handle for a declaration. */
export function handleFor<T>(declaration: Declaration, make: () => T): T {
  const key = describe(declaration);
  let known = handles.get(key);
  if (known) checkLayout(declaration, known.layout);
  else handles.set(key, (known = { layout: declaration.layout, handle: make() }));
  return known.handle as T;
}
