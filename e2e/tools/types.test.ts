// The packed declarations, checked in full as users' settings would have them.
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { writeExample } from '../test/support/pack-examples.js';
import { typeErrors } from './support/pack-types.js';
import { entriesOf, packages } from '../test/support/pack-workspaces.js';
import { install, INSTALL_TIMEOUT, installLibraries, node } from '../test/support/pack.js';

const KINDS = ['entries.ts', 'entries.mts', 'entries.cts'];

function writeEntries(project, entries, more = '') {
  const source = entries.map((entry, index) => `export * as entry${index} from '${entry}';\n`).join('');
  for (const file of KINDS) writeFileSync(path.join(project, file), source + more);
}

describe("with this repository's TypeScript and @types/node", () => {
  test.for(packages.filter(({ exports }) => exports))('$name, installed alone, and its example', async (manifest) => {
    const project = await install(manifest.name);
    writeExample(project, manifest.name);
    writeEntries(project, entriesOf(manifest));
    // Whoever imports this entry has installed its optional peer.
    const absentPeer =
      /\/dist\/(prometheus|metrics|opentelemetry)\/.* Cannot find module '(prom-client|@opentelemetry\/api)'/;
    for (const [resolution, files] of [
      ['nodenext', [...KINDS, 'example.mjs']],
      ['bundler', [...KINDS, 'example.mjs']],
      ['node16', KINDS],
      ['node10', ['entries.ts', 'entries.cts']],
    ]) {
      const errors = typeErrors(project, files, resolution).filter((error) => !absentPeer.test(error));
      expect(errors, resolution).toEqual([]);
    }
  });
});

test('with the newest TypeScript and @types/node, and no skipLibCheck', { timeout: INSTALL_TIMEOUT }, async () => {
  const peers = { 'prom-client': '15.1.3', '@opentelemetry/api': '1.9.0' };
  const project = await installLibraries({ typescript: '7.1.2', '@types/node': '26.6.12', ...peers });
  // Without its declarations a package would be `any`, and nothing would be an error.
  const misuse = `import { ThreadPool } from '@heddle/tasking';\n// @ts-expect-error\nnew ThreadPool({ size: '2' });\n`;
  writeEntries(project, packages.flatMap(entriesOf), misuse);
  for (const module of ['commonjs', 'node16', 'nodenext', 'preserve']) {
    const args = ['node_modules/.bin/tsc', '--noEmit', '--strict', '--types', 'node', '--module', module, ...KINDS];
    const { code = 0, stdout } = await node(project, args).catch((error) => error);
    expect({ module, code, stdout }).toEqual({ module, code: 0, stdout: '' });
  }
});
