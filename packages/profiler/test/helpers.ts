import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { defineDomain } from '@heddle/hip-callbacks';
import { expect, onTestFinished } from 'vitest';

export const jobs = defineDomain('jobs', ['submit', 'run'], { attributes: { run: ['flops'] } });

/** A named Worker, with `ask` to run one of the fixture's commands on it. */
export function startWorker(name) {
  const worker = new Worker(new URL('./fixtures/worker.js', import.meta.url), { workerData: name });
  onTestFinished(async () => void (await worker.terminate()));
  const ask = (...message) => {
    worker.postMessage(message);
    return once(worker, 'message');
  };
  return Object.assign(worker, { ask });
}

export function scratchFolder() {
  const folder = mkdtempSync(path.join(tmpdir(), 'heddle-profiler-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Writes the trace, checks the rules that a viewer relies on, and returns a way to get the events of one phase. */
export async function written(trace) {
  const file = path.join(scratchFolder(), 'trace.json');
  await trace.writeJson(file);
  const { traceEvents } = JSON.parse(readFileSync(file, 'utf8'));
  const phase = (ph) => traceEvents.filter((event) => event.ph === ph);
  const ns = (microseconds) => Math.round(microseconds * 1000);

  const named = phase('M').flatMap(({ name, tid }) => (name === 'thread_name' ? [tid] : []));
  expect(new Set(named).size).toBe(named.length);
  const stacks = new Map(named.map((tid) => [tid, [ns((trace.end - trace.begin) / 1000)]]));
  const misplaced = phase('X').filter(({ tid, ts, dur }) => {
    const ends = stacks.get(tid);
    while (ends.length > 1 && ends.at(-1) <= ns(ts)) ends.pop();
    ends.push(ns(ts) + ns(dur));
    return ts < 0 || dur < 0 || ends.at(-1) > ends.at(-2);
  });
  expect(misplaced).toEqual([]);
  const ids = (ph) => phase(ph).map((event) => `${event.id ?? event.id2.local}`);
  expect(ids('e').sort()).toEqual(ids('b').sort());
  expect(ids('f').sort()).toEqual(ids('s').sort());
  return phase;
}

export const labels = (trace) => trace.events.map((event) => event.label);

export const refusal = (message, code = 'INVALID_ARGUMENT') =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });
