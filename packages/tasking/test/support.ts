import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { task, ThreadPool } from '@heddle/tasking';
import { onTestFinished, vi } from 'vitest';

export const workUrl = new URL('./fixtures/work.js', import.meta.url);

export const featuresUrl = new URL('./fixtures/features.js', import.meta.url);

/** A task from the second fixture. */
export const feature = (name) => task(featuresUrl, name);

export const ints = (length = 8) => new Int32Array(new SharedArrayBuffer(length * 4));

export function raise(flags, index) {
  Atomics.add(flags, index, 1);
  Atomics.notify(flags, index);
}

/** Waits for a flag while the event loop turns. */
export const reached = (flags, index, value = 1) =>
  vi.waitUntil(() => Atomics.load(flags, index) >= value, { timeout: 30_000, interval: 2 });

/** A pool that is closed when the test ends, and the fixture's tasks. */
export async function start(size, options = {}) {
  const pool = new ThreadPool({ size, ...options });
  onTestFinished(() => pool.close({ timeout: 5000 }));
  return { pool, work: await pool.load(workUrl) };
}

/** The thread ids of all the workers, which proves that they are all running at once. */
export function everyWorker(pool, work) {
  const flags = ints();
  return Promise.all(Array.from({ length: pool.size }, () => pool.run(work.barrier, [flags, pool.size])));
}

/** Runs Node with these arguments from the package's folder, and gives what it printed. */
export async function node(...args) {
  const cwd = new URL('..', import.meta.url);
  return (await promisify(execFile)(process.execPath, args, { cwd, timeout: 50_000 })).stdout.trim();
}

/** Runs a module's text, with the package as `tasking` and the fixture as `work`. */
export const script = (text, ...flags) =>
  node(
    ...flags,
    '--input-type=module',
    '-e',
    `import * as tasking from '@heddle/tasking';
     import * as fns from '${workUrl}';
     const work = Object.fromEntries(Object.entries(fns).map(([name, fn]) => [name, tasking.task('${workUrl}', name, fn)]));
     ${text}`,
  );
