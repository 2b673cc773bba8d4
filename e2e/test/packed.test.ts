import { execFileSync } from 'node:child_process';
import { existsSync, lstatSync, readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { printedScores, writeExample, writeMnist } from './support/pack-examples.js';
import { entriesOf, packages } from './support/pack-workspaces.js';
import { install, node } from './support/pack.js';

const printed = {
  '@heddle/hip-callbacks': /^read package\.json \d+ ns .*^hash sum \d+ ns /ms,
  '@heddle/mem-stats': /^0 4032\n1048576\n$/,
  '@heddle/onnx': printedScores,
  '@heddle/per-thread': /^3\n3\n$/,
  '@heddle/piscina': /^10\n$/,
  '@heddle/profiler': /^(?=.*^read 1 [\d.]+ ms$)(?=.*^parse 1 [\d.]+ ms$)/ms,
  '@heddle/server': /^FP32 \[ 1, 10 \]\n$/,
  '@heddle/tasking': /^55\n\[ 6765, 10946, 17711 \]\n998001\n$/,
  '@heddle/types': /^true NOT_FOUND\n$/,
  '@heddle/xnn-fusion': /^0 6 10 14\n0 6 0 1\n$/,
};

async function withExample(name, flags) {
  const project = await install(name, flags);
  writeExample(project, name);
  writeMnist(project);
  return project;
}

function closureOf(name) {
  const { dependencies = {} } = packages.find((each) => each.name === name);
  const siblings = Object.keys(dependencies).filter((each) => each.startsWith('@heddle/'));
  return new Set([name, ...siblings.flatMap((each) => [...closureOf(each)])]);
}

describe.each(packages.filter(({ exports }) => exports))('$name, installed alone', ({ name, exports }) => {
  const entries = entriesOf({ name, exports });
  let project;
  beforeAll(async () => {
    project = await withExample(name);
  });

  test('brings only the siblings that it depends on', () => {
    const installed = readdirSync(path.join(project, 'node_modules/@heddle')).map((each) => `@heddle/${each}`);
    expect(new Set(installed)).toEqual(closureOf(name));
  });

  test('exports its manifest', () => {
    const manifest = createRequire(path.join(project, 'example.cjs'))(`${name}/package.json`);
    expect(manifest).toMatchObject({ name, keywords: expect.any(Array) });
  });

  test.each(['example.mjs', 'example.cjs'])("runs its README's first example as %s", async (file) => {
    expect(printed).toHaveProperty([name]);
    expect((await node(project, [file])).stdout).toMatch(printed[name]);
  });

  test('gives import and require the same exports for each entry, without its optional peers', async () => {
    const script = `for (const entry of ${JSON.stringify(entries)})
      import(entry).then((imported) =>
        console.log(Object.keys(imported).every((key) => imported[key] === require(entry)[key])));`;
    expect((await node(project, ['-e', script])).stdout).toBe('true\n'.repeat(entries.length));
  });
});

test('@heddle/cli, installed alone, reads its sample picture', async () => {
  const project = await install('@heddle/cli');
  const { stdout } = await node(project, ['node_modules/.bin/heddle', 'ocr']);
  expect(stdout).toMatch(/^Text +\S/m);
  expect(existsSync(path.join(project, 'trace.json'))).toBe(true);
});

describe('@heddle/onnx', () => {
  const printTarget = `require('@heddle/onnx').InferenceSession.create('mnist.onnx')
    .then((session) => console.log(session.target.name))`;
  const targetIn = async (project, options) => (await node(project, ['-e', printTarget], options)).stdout.trim();
  let project;
  beforeAll(async () => {
    project = await withExample('@heddle/onnx');
  });

  test('installs in under 10 MB with all that it needs', () => {
    const modules = path.join(project, 'node_modules');
    const files = readdirSync(modules, { recursive: true }).map((file) => lstatSync(path.join(modules, file)));
    expect(existsSync(path.join(modules, 'koffi'))).toBe(true);
    expect(files.reduce((sum, file) => sum + file.size, 0)).toBeLessThan(10e6);
  });

  test('runs from a read-only folder, on the same target', async ({ onTestFinished }) => {
    const target = await targetIn(project);
    execFileSync('chmod', ['-R', 'a+rX,a-w', project]);
    onTestFinished(() => void execFileSync('chmod', ['-R', 'u+w', project]));
    // Permissions do not bind root.
    const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
    const options = { ...user, env: { HOME: project, TMPDIR: project } };

    await expect(node(project, ['-e', "fs.writeFileSync('probe', '')"], options)).rejects.toThrow('EACCES');
    expect((await node(project, ['example.mjs'], options)).stdout).toMatch(printedScores);
    expect(await targetIn(project, options)).toBe(target);
  });

  test('runs on WebAssembly with --omit=optional', async () => {
    const bare = await withExample('@heddle/onnx', ['--omit=optional']);
    expect(existsSync(path.join(bare, 'node_modules/koffi'))).toBe(false);
    expect((await node(bare, ['example.mjs'])).stdout).toMatch(printedScores);
    expect(await targetIn(bare)).toBe('wasm');
    expect((await node(bare, ['example.mjs'])).stderr).toMatch(/WebAssembly.*because koffi did not load/);
    expect((await node(bare, ['example.mjs'], { env: { HEDDLE_TARGET: 'wasm' } })).stderr).toBe('');
  });
});
