// The README's way to install: every tarball at once, and one of them in the place of onnxruntime-node.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, inject, test } from 'vitest';
import { printedScores, writeExample, writeMnist } from '../test/support/pack-examples.js';
import { INSTALL_TIMEOUT, installProject, newFolder, node, run, tarballOf } from '../test/support/pack.js';

test('a client runs on the tarballs, and the profiler hears it', { timeout: INSTALL_TIMEOUT }, async () => {
  const source = newFolder('client');
  const manifest = { name: 'client', version: '1.0.0', dependencies: { 'onnxruntime-node': '^1.20.0' } };
  mkdirSync(path.join(source, 'package'));
  writeFileSync(path.join(source, 'package/package.json'), JSON.stringify(manifest));
  await run(source, 'tar', ['-cf', 'client.tar', 'package']);

  const project = await installProject({ overrides: { 'onnxruntime-node': `file:${tarballOf('@heddle/onnx')}` } });
  for (const files of [Object.values(inject('packed').tarballs), [path.join(source, 'client.tar')]]) {
    const flags = ['--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'];
    await run(project, 'npm', ['install', ...flags, ...files], { timeout: INSTALL_TIMEOUT });
  }
  writeExample(project, '@heddle/onnx');
  writeMnist(project);
  const example = readFileSync(path.join(project, 'example.mjs'), 'utf8');
  const client = path.join(project, 'node_modules/client/index.mjs');
  writeFileSync(client, example.replace(`from '@heddle/onnx'`, `from 'onnxruntime-node'`));

  const folder = newFolder('profile');
  const args = ['--import', '@heddle/profiler/register', client];
  expect((await node(project, args, { env: { HEDDLE_PROFILE_DIR: folder } })).stdout).toMatch(printedScores);
  const trace = readdirSync(folder).find((name) => name.endsWith('.json'));
  const { traceEvents } = JSON.parse(readFileSync(path.join(folder, trace), 'utf8'));
  expect(traceEvents.map(({ cat }) => cat)).toContain('xnn-fusion.kernel');
});
