// Installing from a git URL builds the whole repository, so every test file of a run shares one install.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

const checkout = fileURLToPath(new URL('../../..', import.meta.url));
const shared = join(tmpdir(), `heddle-git-install-${createHash('sha256').update(checkout).digest('hex').slice(0, 12)}`);

/** The time in milliseconds to allow a hook that calls `installFromGit` or `installWithOverride`. */
export const GIT_INSTALL_TIMEOUT = 480_000;

// A user's shell has none of what the npm and nx around this test have set, other than where packages come from.
const inherited = /^(npm_(?!config_(registry|cache|userconfig)$)|NX_|GIT_|INIT_CWD$)/;
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !inherited.test(name)));

const run = (cwd: string, command: string, ...args: string[]) =>
  promisify(execFile)(command, args, { cwd, env, maxBuffer: Infinity, timeout: GIT_INSTALL_TIMEOUT });
const npmInstall = (cwd: string, ...args: string[]) =>
  run(cwd, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...args);

/** Commits the working tree to a new repository, so that changes are tested before they are committed. */
async function snapshot(repository: string) {
  await run(tmpdir(), 'git', 'init', '--bare', repository);
  const git = (...args: string[]) => run(checkout, 'git', `--git-dir=${repository}`, '--work-tree=.', ...args);
  await git('add', '--all');
  await git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '--no-gpg-sign', '-m', 'Snapshot');
  return `git+${pathToFileURL(repository)}`;
}

async function install(folder: string, project: string, tarball: string) {
  for (const earlier of readdirSync(shared)) {
    if (join(shared, earlier) !== folder) rmSync(join(shared, earlier), { recursive: true, force: true });
  }
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  await npmInstall(project, await snapshot(join(folder, 'heddle.git')));
  await run(project, 'tar', '-cf', tarball, '-C', 'node_modules', 'heddle');
}

/** Installs this checkout from git with `--ignore-scripts` into the empty folder `project`. */
export async function installUnbuilt(project: string) {
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  await npmInstall(project, '--ignore-scripts', await snapshot(join(project, 'heddle.git')));
}

function claim(folder: string) {
  mkdirSync(shared, { recursive: true });
  try {
    mkdirSync(folder);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}

/**
 * Runs `npm install git+file://...` of this checkout in an empty `project`, once in a test run. `tarball` holds the
 * package that npm built. Neither may be changed, and both stay until the next run.
 */
export async function installFromGit() {
  // The test files of one run are children of one process.
  const folder = join(shared, String(process.ppid));
  const installed = { project: join(folder, 'project'), tarball: join(folder, 'heddle.tar') };
  const outcome = join(folder, 'failure');
  const finished = join(folder, 'finished');
  if (claim(folder)) {
    const failure = await install(folder, installed.project, installed.tarball).then(() => '', String);
    writeFileSync(outcome, failure);
    mkdirSync(finished);
  }
  while (!existsSync(finished)) await setTimeout(200);
  const failure = readFileSync(outcome, 'utf8');
  if (failure) throw new Error(`The install from git failed. ${failure}`);
  return installed;
}

/**
 * Installs `dependencies`, without their scripts, into a new project whose `overrides` put the package built from git
 * in place of onnxruntime-node, beside `otherOverrides`. Returns the project's folder, which the caller removes.
 */
export async function installWithOverride(dependencies: Record<string, string>, otherOverrides = {}) {
  const overrides = { ...otherOverrides, 'onnxruntime-node': `file:${(await installFromGit()).tarball}` };
  const project = mkdtempSync(join(tmpdir(), 'heddle-override-'));
  writeFileSync(join(project, 'package.json'), JSON.stringify({ private: true, dependencies, overrides }));
  await npmInstall(project, '--ignore-scripts');
  return project;
}
