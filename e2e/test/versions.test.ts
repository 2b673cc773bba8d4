import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, expect, test } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));
const fixture = (name) => fileURLToPath(new URL(`./versions/${name}`, import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'heddle-versions-'));
// Other makers' packages are found here, above the installations.
symlinkSync(join(root, 'node_modules'), join(scratch, 'node_modules'), 'junction');
afterAll(() => rmSync(scratch, { recursive: true }));

/** What precedes the number in each package's layout key. */
const KEYS = {
  'per-thread': /(LAYOUT_VERSION=)\d+/g,
  'mem-stats': /(@heddle\/mem-stats:)\d+/g,
  'hip-callbacks': /(@heddle\/hip-callbacks:)\d+/g,
  tasking: /(heddle\.tasking\.context\.|@heddle\/tasking:)\d+/g,
};

const runnable = { recursive: true, filter: (path) => !/\.d\.c?ts$/.test(path) };

/** Lays the built packages out as an installation, in which those in `changed` have another layout key. */
function install(changed = []) {
  const folder = mkdtempSync(join(scratch, 'project-'));
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  cpSync(fixture('body.js'), join(folder, 'body.js'));
  for (const name of ['types', 'xnn-fusion', ...Object.keys(KEYS)]) {
    for (const path of ['package.json', 'dist']) {
      cpSync(join(root, 'packages', name, path), join(folder, 'node_modules/@heddle', name, path), runnable);
    }
  }
  for (const name of changed) {
    const bundle = join(folder, 'node_modules/@heddle', name, 'dist/bundle');
    const edited = readdirSync(bundle).filter((file) => {
      const before = readFileSync(join(bundle, file), 'utf8');
      const after = before.replace(KEYS[name], (_, prefix) => `${prefix}999`);
      writeFileSync(join(bundle, file), after);
      return after !== before;
    });
    expect(edited, `files with the layout key of ${name}`).not.toEqual([]);
  }
  return folder;
}

function together(name, changed?) {
  const args = [fixture('scenario.js'), name, install(), install(changed)];
  return JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8', timeout: 50_000 }));
}

describe('two copies of mem-stats', () => {
  test('with one layout count into the same totals', () => {
    expect(together('mem-stats')).toEqual([1111, 1111]);
  });

  test.each(['mem-stats', 'per-thread'])('keep their own totals when the layout of %s differs', (changed) => {
    expect(together('mem-stats', [changed])).toEqual([101, 1010]);
  });
});

describe('two copies of hip-callbacks', () => {
  test("with one layout record each other's calls, under distinct ids", () => {
    const all = { labels: ['a main', 'a worker', 'b main', 'b worker'], ids: 4 };
    expect(together('hip-callbacks')).toEqual([all, all]);
  });

  test.each(['hip-callbacks', 'per-thread'])('record only their own when the layout of %s differs', (changed) => {
    expect(together('hip-callbacks', [changed])).toEqual([
      { labels: ['a main', 'a worker'], ids: 2 },
      { labels: ['b main', 'b worker'], ids: 2 },
    ]);
  });
});

describe('two copies of tasking run their loops side by side', () => {
  const both = { cells: [[1], [2]], participants: Array(2).fill([0, 1]), seesOwnTask: [true, true] };

  test("and with one layout, see each other's tasks", () => {
    expect(together('tasking')).toEqual({ ...both, seesOtherTask: [true, true] });
  });

  test('and with different layouts, see only their own', () => {
    expect(together('tasking', ['tasking'])).toEqual({ ...both, seesOtherTask: [false, false] });
  });
});

// It has no layout key: each copy has a heap of its own, whatever its version.
test.each([
  ['the same', []],
  ['different', Object.keys(KEYS)],
])("two copies of xnn-fusion over %s layouts compute at once, and refuse each other's tensors", (_, changed) => {
  const [a, b] = [[256 * 2 * 2], [256 * 3 * 3]];
  expect(together('xnn-fusion', changed)).toEqual({ values: [a, b, a, b, a, b], foreign: 'INVALID_ARGUMENT' });
});

test("Heddle's packages import and count after a program's series have filled the registry", () => {
  const options = { encoding: 'utf8', timeout: 50_000, stdio: 'pipe' };
  const env = { ...process.env, HEDDLE_MAX_REGISTRIES: '4' };
  const output = execFileSync(process.execPath, [fixture('full-registry.js')], { ...options, env });
  expect(JSON.parse(output)).toEqual({ hits: 1000, allocated: 64, completed: 1 });
});
