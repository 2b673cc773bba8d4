// Jest with no settings at all. It cannot load ES modules, and gives each test file globals of its own.
import { cpSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { entriesOf, packages } from '../test/support/pack-workspaces.js';
import { INSTALL_TIMEOUT, installLibraries, node, tarballOf } from '../test/support/pack.js';
import { env, scored, writePrograms } from './support/deployed.js';

test('Jest loads every entry, runs a model and tasks, and ends by itself', { timeout: INSTALL_TIMEOUT }, async () => {
  const project = await installLibraries({ jest: '30.5.2', 'onnxruntime-node': `file:${tarballOf('@heddle/onnx')}` });
  writePrograms(project);
  // The second file runs in the process that the first has used.
  for (const name of ['first.test.js', 'second.test.js'])
    cpSync(new URL('jest/libraries.spec.js', import.meta.url), path.join(project, name));

  // The register entry would profile Jest itself.
  const entries = packages.flatMap(entriesOf).filter((entry) => !entry.endsWith('/register'));
  const names = await Promise.all(entries.map(async (entry) => [entry, Object.keys(await import(entry)).sort()]));
  const facts = { ENTRIES: JSON.stringify(names), SCORED: JSON.stringify(scored) };
  const args = ['node_modules/.bin/jest', '--runInBand', '--json'];
  const { stdout, stderr } = await node(project, args, { env: { ...env, ...facts }, timeout: 120_000 });
  expect(JSON.parse(stdout)).toMatchObject({ success: true, numPassedTests: 2 * (entries.length + 4) });
  expect(stderr).not.toMatch(/warning|did not exit/i);
});
