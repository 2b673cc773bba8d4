import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, describe, expect, test } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));
const folder = join(root, '.github/workflows');
const workflows = readdirSync(folder).map((name) => join(folder, name));
const works = (command) => spawnSync(command, ['--version']).status === 0;

function findActionlint() {
  const prefix = join(root, 'node_modules/.cache/actionlint');
  const cached = join(prefix, 'bin/actionlint');
  const found = process.env.ACTIONLINT ?? ['actionlint', cached].find(works);
  if (found || !process.env.CI || !works('micromamba')) return found;
  execFileSync('micromamba', ['create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', 'actionlint']);
  return cached;
}

describe('actionlint', () => {
  let actionlint;
  beforeAll(() => void (actionlint = findActionlint()), 300_000);

  function lint(skip, args, input?) {
    skip(!actionlint, 'actionlint is not installed. Put it on PATH, or set CI=1 where micromamba is installed.');
    const { status, stdout, stderr } = spawnSync(actionlint, args, { cwd: root, encoding: 'utf8', input });
    return { status, output: stdout + stderr };
  }

  test('finds nothing wrong with the workflows', ({ skip }) => {
    expect(lint(skip, workflows)).toEqual({ status: 0, output: '' });
  });

  test('rejects a release that waits for a job that does not exist', ({ skip }) => {
    const broken = readFileSync(join(folder, 'release.yml'), 'utf8').replace('needs: checks', 'needs: absent');
    expect(lint(skip, ['-'], broken)).toEqual({ status: 1, output: expect.stringContaining('"absent"') });
  });
});

test('the workflows call only npm scripts that exist', () => {
  const { scripts } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const called = workflows.flatMap((file) => readFileSync(file, 'utf8').match(/(?<=npm run )\S+/g) ?? []);
  expect(called).toContain('release');
  expect(called.filter((name) => !(name in scripts))).toEqual([]);
});
