// A Next.js route that runs a model, served from the standalone output after that has left the project.
import { spawn } from 'node:child_process';
import { cpSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { env as usersEnv } from '../test/support/pack-workspaces.js';
import { INSTALL_TIMEOUT, installLibraries, newFolder, node } from '../test/support/pack.js';
import { env as poolEnv, scored, writePrograms } from './support/deployed.js';
import { freePort } from './support/free-port.js';

const env = { ...poolEnv, NEXT_TELEMETRY_DISABLED: '1', NODE_ENV: 'production' };

const ROUTE = `
  import { getThreadPool } from '@heddle/tasking';
  import { score } from '../score.mjs';

  export async function GET() {
    const result = await score();
    const work = await getThreadPool().load(process.env.TASKS);
    return Response.json({ ...result, doubled: await getThreadPool().run(work.double, [21]) });
  }`;

let project;
beforeAll(async () => {
  project = await installLibraries({ next: '16.5.3', react: '19.3.1', 'react-dom': '19.3.1' });
  writePrograms(project);
  mkdirSync(path.join(project, 'app'));
  writeFileSync(path.join(project, 'app/route.js'), ROUTE);
}, INSTALL_TIMEOUT);

/** Builds the project, and gives the folder to deploy. Until the test ends, no path into the project leads anywhere. */
async function build(config) {
  rmSync(path.join(project, '.next'), { recursive: true, force: true });
  writeFileSync(path.join(project, 'next.config.mjs'), `export default ${JSON.stringify(config)};`);
  const { stdout, stderr } = await node(project, ['node_modules/.bin/next', 'build'], { env, timeout: 200_000 });
  expect(stdout + stderr).not.toMatch(/warning/i);
  const deployed = newFolder('standalone');
  renameSync(path.join(project, '.next/standalone'), deployed);
  cpSync(path.join(project, 'mnist.onnx'), path.join(deployed, 'mnist.onnx'));
  renameSync(project, `${project}-away`);
  onTestFinished(() => renameSync(`${project}-away`, project));
  return deployed;
}

test.for([
  ['bundled, as by default', {}],
  ['left in node_modules', { serverExternalPackages: ['@heddle/onnx', '@heddle/tasking'] }],
])('the packages run native code and tasks on the pool, %s', { timeout: 260_000 }, async ([, settings]) => {
  const cwd = await build({ output: 'standalone', ...settings });
  const TASKS = path.join(cwd, 'tasks.mjs');
  writeFileSync(TASKS, 'export const double = (x) => 2 * x;');
  const PORT = String(await freePort());
  const options = { cwd, env: { ...usersEnv, ...env, TASKS, PORT, HOSTNAME: '127.0.0.1' } };
  const server = spawn(process.execPath, ['server.js'], options);
  onTestFinished(() => void server.kill('SIGKILL'));
  let [stdout, stderr] = ['', ''];
  server.stdout.on('data', (text) => (stdout += text));
  server.stderr.on('data', (text) => (stderr += text));
  await expect.poll(() => stdout + stderr).toContain('Ready');

  const body = await (await fetch(`http://127.0.0.1:${PORT}/`)).text();
  expect(stderr).toBe('');
  expect(JSON.parse(body)).toEqual({ ...scored, doubled: 42 });
});
