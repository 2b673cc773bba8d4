import { HeddleError } from '@heddle/types';
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';

test('an error carries its code, name and cause', () => {
  const cause = new Error('disk');
  const error = new HeddleError('NOT_FOUND', 'no such model', { cause });
  expect(error).toBeInstanceOf(Error);
  expect([error.code, error.name, error.cause]).toEqual(['NOT_FOUND', 'HeddleError', cause]);
  expect(error.constructor.name).toBe('HeddleError');
  expect(error.stack).toMatch(/^HeddleError: no such model/);
});

test('instanceof accepts an error from another copy of the package, and nothing else', async () => {
  const other = await import(`${createRequire(import.meta.url).resolve('../dist/error.js')}?copy`);
  expect(other.HeddleError).not.toBe(HeddleError);
  expect(new other.HeddleError('INTERNAL', 'x') instanceof HeddleError).toBe(true);
  expect([new Error('x'), null, 'x'].some((value) => value instanceof HeddleError)).toBe(false);
});

test('a subclass is told apart from its base', () => {
  class Special extends HeddleError {}
  expect(new Special('INTERNAL', 'x') instanceof Special).toBe(true);
  expect(new HeddleError('INTERNAL', 'x') instanceof Special).toBe(false);
});
