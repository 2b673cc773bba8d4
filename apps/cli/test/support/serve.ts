import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

const bin = fileURLToPath(new URL('../../bin/heddle.js', import.meta.url));

/** Starts `heddle serve` for one test, by default on a free port, and waits until it is ready. */
export async function startServer(args, cwd) {
  const child = spawn(process.execPath, [bin, 'serve', '--port', '0', '--json', ...args], {
    cwd,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const exited = once(child, 'exit');
  const failed = exited.then(([status]) => Promise.reject(new Error(`heddle serve ended with status ${status}.`)));
  const [printed] = await Promise.race([once(child.stdout, 'data'), failed]);
  return { ...JSON.parse(printed), exited, kill: (signal) => child.kill(signal) };
}
