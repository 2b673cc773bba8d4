import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import type { Arena } from './arena.js';
import { arena, perArena } from './registry.js';
import { Table } from './table.js';

/** A named thing in the arena. Two threads that give the same kind and name get the same memory. */
export interface Declaration {
  readonly kind: 'struct' | 'counter' | 'histogram' | 'event log' | 'block';
  readonly name: string;
  /** Everything that decides how its memory is read, in words fit for an error. */
  readonly layout: string;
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

function checkLayout(declaration: Declaration, existing: string): void {
  if (existing === declaration.layout) return;
  throw new HeddleError(
    'INVALID_ARGUMENT',
    `The ${describe(declaration)} already has the layout ${existing}, but was now given ${declaration.layout}. ` +
      'Use one layout everywhere, or another name.',
  );
}

/** Where a declaration's memory lies. */
export interface Place {
  readonly arena: Arena;
  readonly address: number;
}

/** Finds the declaration's memory in the current arena, or makes it with `words` zeroed words. */
export function locate(declaration: Declaration, words: number): Place {
  const table = directory();
  const key = describe(declaration);
  const cell = table.enter(key, `the ${key}`, declaration.layout, words);
  checkLayout(declaration, table.note(cell));
  return { arena, address: table.payload(cell) };
}

/** All that any thread has declared in the current arena. */
export function declarations(): Declaration[] {
  const table = directory();
  return table.usedCells().map((cell) => {
    const key = table.key(cell);
    const quote = key.indexOf('"');
    return { kind: key.slice(0, quote - 1) as Declaration['kind'], name: key.slice(quote), layout: table.note(cell) };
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
