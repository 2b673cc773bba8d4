import { readFileSync } from 'node:fs';
import path from 'node:path';
import { publint } from 'publint';
import { formatMessage } from 'publint/utils';
import { expect, test } from 'vitest';
import { packages, root } from '../test/support/pack-workspaces.js';
import { run, tarballOf } from '../test/support/pack.js';

test.each(packages)('publint has nothing to say of $name', async ({ name }) => {
  const tarball = new Uint8Array(readFileSync(tarballOf(name))).buffer;
  const { messages, pkg } = await publint({ pack: { tarball }, strict: true });
  expect(messages.map((message) => formatMessage(message, pkg))).toEqual([]);
});

test('knip finds no unused or undeclared file, export or dependency', async () => {
  const knip = path.join(root, 'node_modules/.bin/knip');
  const { code = 0, stdout, stderr } = await run(root, process.execPath, [knip]).catch((error) => error);
  expect(code, stdout + stderr).toBe(0);
});
