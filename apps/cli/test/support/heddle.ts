import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, expect } from 'vitest';

export const bin = fileURLToPath(new URL('../../bin/heddle.js', import.meta.url));
export const fixture = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

const root = realpathSync(mkdtempSync(path.join(tmpdir(), 'heddle-cli-')));
afterAll(() => rmSync(root, { recursive: true }));

/** A new folder, with a space and an accent in its name, that holds these files. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(path.join(root, 'my café '));
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), contents);
  }
  return folder;
}

export function execute(program, args, cwd, env = {}) {
  const child = spawn(program, args, {
    cwd,
    env: { ...process.env, HEDDLE_THREAD_POOL_SIZE: '2', NODE_PATH: '', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: 50_000,
    killSignal: 'SIGKILL',
  });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (status) => resolve({ ...output, status }));
  });
}

/** Runs the command. Its arguments are a list, or a string that is split at spaces. */
export const heddle = (args, cwd = root, env = {}) =>
  execute(process.execPath, [bin, ...(Array.isArray(args) ? args : args.split(' '))], cwd, env);

/** Runs the command with `--json`, which must succeed and write nothing on stderr. */
export async function heddleJson(args, cwd, env) {
  const { status, stdout, stderr } = await heddle(
    Array.isArray(args) ? [...args, '--json'] : `${args} --json`,
    cwd,
    env,
  );
  expect([status, stderr]).toEqual([0, '']);
  return JSON.parse(stdout);
}

/** Checks that a run failed with one line on stderr and nothing on stdout. */
export function expectMistake({ status, stdout, stderr }, message) {
  expect(stderr).toMatch(/^heddle: [^\n]+\n$/);
  expect(stderr).toMatch(message);
  expect([status, stdout]).toEqual([1, '']);
}
