import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Worker } from 'node:worker_threads';
import { defineDomain } from '@heddle/hip-callbacks';
import { expect, onTestFinished } from 'vitest';

let made = 0;

/** A domain that no other test uses, with the definition that the worker fixture has. */
export const freshDomain = () => defineDomain(`test-${++made}`, ['run', 'other'], { attributes: { run: ['index'] } });

export function startWorker(job, domain, rest = {}) {
  const worker = new Worker(new URL('./fixtures/worker.js', import.meta.url), { workerData: { job, domain, ...rest } });
  onTestFinished(async () => void (await worker.terminate()));
  return worker;
}

/** Runs a fixture in a process of its own, and parses what it prints. */
export function runScript(name, { flags = [], env = {} } = {}) {
  const file = fileURLToPath(new URL(`./fixtures/${name}`, import.meta.url));
  const options = { encoding: 'utf8', timeout: 50_000, env: { ...process.env, ...env } } as const;
  return JSON.parse(execFileSync(process.execPath, [...flags, file], options));
}

export const refusal = (message, code = 'INVALID_ARGUMENT') =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });

export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, i) => first + i);

export function deferred() {
  let resolve, reject;
  const promise = new Promise((...settle) => ([resolve, reject] = settle));
  return { promise, resolve, reject };
}
