// Published clients of onnxruntime-node, unchanged. Each is installed twice: as it comes, and with the override.
import { copyFileSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { writeModelFolder } from './clients/model-folder.js';
import { GIT_INSTALL_TIMEOUT, installWithOverride } from './support/git-install.js';
import { run } from './support/pack.js';

const fixture = (name) => fileURLToPath(new URL(`clients/${name}`, import.meta.url));
const newFolder = () => mkdtempSync(path.join(inject('packed').scratch, 'client-'));
const testData = process.env.HEDDLE_TEST_DATA;

async function installAsItComes(dependencies) {
  const project = newFolder();
  writeFileSync(path.join(project, 'package.json'), JSON.stringify({ private: true, dependencies }));
  const flags = ['--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'];
  await run(project, 'npm', ['install', ...flags], { timeout: GIT_INSTALL_TIMEOUT });
  return project;
}

/** The name of the package that `client` gets when it asks for onnxruntime-node. */
function runtimeOf(project, client) {
  const fromClient = createRequire(path.join(project, 'node_modules', client, 'index.js'));
  return JSON.parse(readFileSync(fromClient.resolve('onnxruntime-node/package.json'), 'utf8')).name;
}

/** Installs a client for a suite. The result runs a script in both projects, and gives `[before, after]` the swap. */
function useClient(client, version, extraWithOverride = {}) {
  const projects = [];
  beforeAll(async () => {
    projects.push(await installAsItComes({ [client]: version }));
    projects.push(await installWithOverride({ [client]: version, ...extraWithOverride }));
    expect(projects.map((project) => runtimeOf(project, client))).toEqual(['onnxruntime-node', 'heddle']);
  }, 2 * GIT_INSTALL_TIMEOUT);
  afterAll(() => Promise.all(projects.map((project) => rm(project, { recursive: true }))));

  return (script, ...args) =>
    Promise.all(
      projects.map(async (project) => {
        copyFileSync(fixture(script), path.join(project, 'main.mjs'));
        return JSON.parse((await run(project, process.execPath, ['main.mjs', ...args])).stdout);
      }),
    );
}

/** Every element must be within `share` of the largest expected magnitude. */
function expectWithin(share, actual, expected, what) {
  expect(actual, what).toHaveLength(expected.length);
  const largest = (values) => Math.max(...values.map(Math.abs));
  expect(largest(actual.map((value, i) => value - expected[i])), what).toBeLessThan(share * largest(expected));
}

describe('@gutenye/ocr-node', () => {
  // It imports onnxruntime-common without declaring it.
  const beforeAndAfter = useClient('@gutenye/ocr-node', '1.4.8', { 'onnxruntime-common': '^1.31.1' });

  test('finds the same lines on a page, in the same boxes', async () => {
    const [before, after] = await beforeAndAfter('ocr.js', fixture('page.png'));
    expect(after).toHaveLength(5);
    expect(after[1].text).toBe('The loom lifts one thread in four');
    expect(after).toEqual(before.map((line) => ({ ...line, mean: expect.closeTo(line.mean, 3) })));
  });
});

describe('@huggingface/transformers', () => {
  const beforeAndAfter = useClient('@huggingface/transformers', '4.3.2');

  test('extracts the same features from a padded batch and from one sentence', async ({ skip }) => {
    skip(!testData, 'Set HEDDLE_TEST_DATA to run this test.');
    const folder = path.join(newFolder(), 'minilm');
    writeModelFolder(folder, path.join(testData, 'models/minilm-l6'), ['the', 'loom', 'lifts', 'thread', '.']);
    const [before, after] = await beforeAndAfter('embed.js', folder, 'The loom lifts one thread.', 'Grey linen, 36');

    expect(after.pooled.map((row) => row.length)).toEqual([384, 384]);
    expectWithin(1e-3, after.pooled.flat(), before.pooled.flat(), 'the sentences');
    expectWithin(1e-3, after.tokens.flat(), before.tokens.flat(), 'the tokens');
    // The weights are seeded, so the features depend only weakly on the sentence.
    const difference = ({ pooled: [a, b] }) => a.map((value, i) => value - b[i]);
    expectWithin(1e-2, difference(after), difference(before), 'the difference of the sentences');
  });

  test('gets the same from the small graphs that it embeds', async () => {
    const [before, after] = await beforeAndAfter('tensor-ops.js');
    expect(Object.keys(after)).toHaveLength(16);
    for (const [name, { type, dims, data }] of Object.entries(before)) {
      expect(after[name], name).toMatchObject({ type, dims });
      expectWithin(1e-4, after[name].data, data, name);
    }
  });
});
