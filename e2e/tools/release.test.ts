// The tests are the steps of one story, so each builds on the one before.
import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { startRegistry } from './release/registry.js';

vi.setConfig({ testTimeout: 180_000 });

const root = fileURLToPath(new URL('../..', import.meta.url));
const changeset = createRequire(import.meta.url).resolve('@changesets/cli/bin.js');
const scratch = fs.mkdtempSync(join(tmpdir(), 'heddle-release-'));
const repo = join(scratch, 'repo');
const manifest = (...folder) => JSON.parse(fs.readFileSync(join(...folder, 'package.json'), 'utf8'));

const workspaces = manifest(root).workspaces.flatMap((pattern) => {
  if (!pattern.endsWith('/*')) return [pattern];
  const parent = pattern.slice(0, -2);
  return fs.readdirSync(join(root, parent)).map((name) => join(parent, name));
});
const names = workspaces.map((folder) => manifest(root, folder).name);
const publicNames = workspaces.flatMap((folder, i) => (manifest(root, folder).private ? [] : [names[i]])).sort();

let registry;
const run = (command, args, cwd = repo) => promisify(execFile)(command, args, { cwd, env: registry.env });

beforeAll(async () => {
  registry = await startRegistry(scratch);
  const filter = (path) => !['node_modules', 'src', 'test'].includes(basename(path));
  for (const path of ['package.json', '.changeset', ...workspaces]) {
    fs.cpSync(join(root, path), join(repo, path), { recursive: true, filter });
  }
  for (const folder of workspaces) {
    // It would take precedence over the environment, and send the package elsewhere.
    expect(JSON.stringify(manifest(repo, folder).publishConfig ?? {})).not.toContain('registry');
  }
  await run('git', ['init', '-q', '-b', 'main']);
});

afterAll(async () => {
  await registry?.stop();
  fs.rmSync(scratch, { recursive: true });
});

async function published() {
  const all = await Promise.all([manifest(root).name, ...names].map(registry.versions));
  return all.flatMap((versions) => Object.values(versions));
}

/** Versions and publishes, and gives the manifests that are new in the registry, by name. */
async function release(name, bump) {
  fs.writeFileSync(join(repo, '.changeset/change.md'), `---\n'${name}': ${bump}\n---\n\nA ${bump} change.\n`);
  const before = new Set((await published()).map(({ _id }) => _id));
  await run(process.execPath, [changeset, 'version']);
  await run(process.execPath, [changeset, 'publish', '--no-git-tag']);
  const added = (await published()).filter(({ _id }) => !before.has(_id));
  return Object.fromEntries(added.map((entry) => [entry.name, entry]));
}

let first;

test('the first release publishes every public package, with ranges that name what was published', async () => {
  first = await release('@heddle/types', 'minor');
  expect(Object.keys(first).sort()).toEqual(publicNames);
  for (const { version, dependencies = {} } of Object.values(first)) {
    expect(version).not.toBe('0.0.0');
    for (const name of publicNames.filter((name) => name in dependencies)) {
      // Within a major version, or a minor one before 1.0, the range may lag behind.
      expect(dependencies[name]).toMatch(new RegExp(`^\\^${/^(0\.)?\d+\./.exec(first[name].version)[0]}`));
    }
  }
});

test('a patch publishes its package alone, and users of a dependant get it', async () => {
  const name = '@heddle/per-thread';
  fs.appendFileSync(join(repo, 'packages/per-thread/dist/bundle/index.js'), '\nconsole.log("patched");\n');
  const added = await release(name, 'patch');
  expect(Object.keys(added)).toEqual([name]);
  expect(added[name].version).toBe(first[name].version.replace(/\d+$/, (patch) => Number(patch) + 1));
  expect(fs.readFileSync(join(repo, 'packages/per-thread/CHANGELOG.md'), 'utf8')).toContain('A patch change.');

  const project = join(scratch, 'project');
  fs.mkdirSync(project);
  fs.writeFileSync(join(project, 'package.json'), '{}');
  await run('npm', ['install', '--ignore-scripts', '@heddle/mem-stats'], project);
  const program = 'import("@heddle/mem-stats").then(({ hostStat }) => console.log(hostStat("Allocated").current))';
  expect((await run(process.execPath, ['-e', program], project)).stdout).toBe('patched\n0\n');
});

test('a breaking change also publishes the direct dependants, and nothing further', async () => {
  const name = '@heddle/tasking';
  const added = await release(name, first[name].version.startsWith('0.') ? 'minor' : 'major');
  const dependants = publicNames.filter((other) => name in (first[other].dependencies ?? {}));
  expect(dependants).toContain('@heddle/xnn-fusion');
  expect(Object.keys(added).sort()).toEqual([name, ...dependants].sort());
  for (const other of dependants) expect(added[other].dependencies[name]).toBe(`^${added[name].version}`);
});
