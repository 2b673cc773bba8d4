import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as original from '@heddle/per-thread';
import { expect, onTestFinished, test } from 'vitest';

/** Loads a second installation of the package into this thread. */
function install(edit = (source) => source) {
  const folder = mkdtempSync(join(tmpdir(), 'per-thread-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  cpSync(new URL('../dist', import.meta.url), join(folder, 'dist'), { recursive: true });
  symlinkSync(
    fileURLToPath(new URL('../../../node_modules', import.meta.url)),
    join(folder, 'node_modules'),
    'junction',
  );
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  const arena = join(folder, 'dist/registry/arena.js');
  writeFileSync(arena, edit(readFileSync(arena, 'utf8')));
  return createRequire(import.meta.url)(join(folder, 'dist/index.js'));
}

test('two copies with the same memory layout share everything', () => {
  const copy = install();
  expect(copy.counter).not.toBe(original.counter);
  [original, copy, original].forEach((lib, x) => {
    lib.counter('both').add();
    lib.perThread('both', { n: 'f64' }).get().n += 1;
    lib.eventLog('both', ['x']).write(x);
  });
  const thread = original.currentThread();
  expect(copy.counter('both').byThread()).toEqual([{ thread, value: 3 }]);
  expect(copy.perThread('both', { n: 'f64' }).snapshot()).toEqual([{ thread, value: { n: 3 } }]);
  expect(copy.eventLog('both', ['x']).drain().events).toEqual([0, 1, 2].map((x) => ({ thread, value: { x } })));
});

test('two copies with different memory layouts keep apart', () => {
  const copy = install((source) => source.replace(/LAYOUT_VERSION = \d+/, 'LAYOUT_VERSION = 999'));
  original.counter('apart').add(1);
  copy.counter('apart').add(10);
  expect([original.counter('apart').total(), copy.counter('apart').total()]).toEqual([1, 10]);
  expect(() => copy.attach(original.registryHandle())).toThrow(/layout 999/);
});
