import { spawnSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, rmdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder } from './helpers.js';

const register = createRequire(import.meta.url).resolve('@heddle/profiler/register');
const app = fileURLToPath(new URL('./fixtures/app.js', import.meta.url));

function run(ending, env = {}, stdio = 'pipe') {
  const cwd = scratchFolder();
  const options = { cwd, env: { ...process.env, ...env }, encoding: 'utf8', timeout: 50_000, killSignal: 'SIGKILL' };
  return { cwd, ...spawnSync(process.execPath, ['--import', register, app, ending], { ...options, stdio }) };
}

test.each([
  ['returning', 0, null],
  ['exiting', 3, null],
  ['throwing', 1, null],
  ['interrupted', null, 'SIGINT'],
  ['graceful', 4, null],
])('an unchanged program is profiled, and ends as it would have: %s', (ending, status, signal) => {
  const { cwd, ...result } = run(ending);
  expect(result).toMatchObject({ stdout: '3\n', status, signal });
  const [html, json, ...others] = readdirSync(cwd).map((file) => path.join(cwd, file));
  expect(others).toEqual([]);
  expect(result.stderr).toContain(path.basename(html));
  expect(readFileSync(html, 'utf8')).toContain('<title>app.js</title>');
  const { traceEvents } = JSON.parse(readFileSync(json, 'utf8'));
  const { tid } = traceEvents.find(({ cat, name }) => cat === 'tasking.task' && name === 'add');
  expect(traceEvents).toContainEqual(expect.objectContaining({ tid, args: { name: 'app.0' } }));
  expect(traceEvents).toContainEqual(expect.objectContaining({ name: 'Allocated (host)', args: { bytes: 100 } }));
});

test('the folder can be chosen, and is made', () => {
  expect(
    readdirSync(path.join(run('returning', { HEDDLE_PROFILE_DIR: 'my profiles/é' }).cwd, 'my profiles/é')),
  ).toHaveLength(2);
});

test('a bad level stops the program before its work', () => {
  const { stdout, stderr } = run('returning', { HEDDLE_PROFILE_LEVEL: 'all' });
  expect([stdout, stderr]).toEqual(['', expect.stringContaining('HEDDLE_PROFILE_LEVEL is "all"')]);
});

test('a folder that cannot be made stops the program before its work', () => {
  const { stdout, stderr } = run('returning', { HEDDLE_PROFILE_DIR: app });
  expect([stdout, stderr]).toEqual(['', expect.stringContaining('Set HEDDLE_PROFILE_DIR')]);
});

test('a folder inside one that was deleted while it is open is refused too', () => {
  const gone = path.join(scratchFolder(), 'gone');
  mkdirSync(gone);
  const handle = openSync(gone, 'r');
  rmdirSync(gone);
  const { stdout, stderr } = run('returning', { HEDDLE_PROFILE_DIR: '/dev/fd/3/new' }, [
    'pipe',
    'pipe',
    'pipe',
    handle,
  ]);
  closeSync(handle);
  expect([stdout, stderr]).toEqual(['', expect.stringContaining('Cannot write a profile in /dev/fd/3/new (ENOENT)')]);
});

test('a signal handler that was loaded before the hook still decides how the program ends', () => {
  const preload = fileURLToPath(new URL('./fixtures/preload.cjs', import.meta.url));
  const { cwd, status } = run('interrupted', { NODE_OPTIONS: `--require ${JSON.stringify(preload)}` });
  expect([status, readdirSync(cwd).length]).toEqual([5, 2]);
});

test.each([
  ['with', '--conditions=heddle-no-tracing', false],
  ['without', '', true],
])('%s the condition that removes tracing, a pool runs and memory is profiled', (_, NODE_OPTIONS, hasEvents) => {
  const { cwd, stdout } = run('returning', { NODE_OPTIONS });
  const json = readFileSync(path.join(cwd, readdirSync(cwd)[1]), 'utf8');
  expect([stdout, json.includes('tasking.task'), json.includes('Allocated (host)')]).toEqual(['3\n', hasEvents, true]);
});
