import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';

export const require = createRequire(import.meta.url);

export const fixture = (name) => fileURLToPath(new URL(`./fixtures/${name}`, import.meta.url));

export const ints = () => new Int32Array(new SharedArrayBuffer(16));

export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 2 });

/** Waits until `count` tasks have begun to block. */
export const blocked = (flags, count = 1) => until(() => Atomics.load(flags, 0) >= count);

export function release(flags) {
  Atomics.store(flags, 1, 1);
  Atomics.notify(flags, 1);
}

/** What a task rejects with. */
export const failure = (run) =>
  run.then(
    (value) => ({ resolvedWith: value }),
    (error) => error,
  );

/** Gives a function that makes a pool of this package, with one thread by default, which ends with the test. */
export const starter =
  (name) =>
  (options = {}, Class = require(name)) => {
    const env = { POOL_PACKAGE: name, ...options.env };
    const pool = new Class({ filename: fixture('handlers.cjs'), minThreads: 1, maxThreads: 1, ...options, env });
    onTestFinished(() => pool.destroy());
    return pool;
  };
