import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { perArena } from './registry.js';
import { Table } from './table.js';

// An id is one more than the string's cell in the table, which leaves 0 for the empty string.
const strings = perArena((arena) => ({
  table: new Table(arena, 'strings'),
  ids: new Map([['', 0]]),
  texts: new Map([[0, '']]),
}));

/**
 * A small whole number that stands for `text` in every thread, so that a numeric record can carry it. The empty string
 * is 0. Ids are not consecutive, and stay below four times the limit on strings. A repeat costs one `Map` look-up.
 *
 * @throws `RESOURCE_EXHAUSTED` when the table is full. Strings are never removed, so do not intern unbounded data.
 */
export function intern(text: string): number {
  const { table, ids } = strings();
  let id = ids.get(text);
  if (id === undefined) {
    if (typeof text !== 'string') {
      throw new HeddleError('INVALID_ARGUMENT', `intern() takes a string, not ${inspect(text)}.`);
    }
    const what = `another interned string (of length ${text.length})`;
    id = table.insert(text, what) + 1;
    if (id === 0) throw table.fullError(what);
    ids.set(text, id);
  }
  return id;
}

/** The string that `intern()`, in any thread, gave this id. */
export function internedString(id: number): string {
  const { table, texts } = strings();
  let text = texts.get(id);
  if (text === undefined) {
    if (!table.has(id - 1)) {
      throw new HeddleError('NOT_FOUND', `No string has the id ${inspect(id)}. Pass a result of intern().`);
    }
    text = table.key(id - 1);
    texts.set(id, text);
  }
  return text;
}
