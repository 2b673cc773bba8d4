import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bindLinux } from '../dist/runtime/system/linux.js';
import { loadSystem } from '../dist/runtime/system/load.js';

const system = loadSystem().threads;

/** The CPUs that Linux lets a thread use, one bit each. */
function maskOf(thread) {
  const [, digits] = /Cpus_allowed:\s*(.*)/.exec(readFileSync(`/proc/self/task/${thread}/status`, 'utf8'));
  return BigInt(`0x${digits.replaceAll(',', '')}`);
}

/** The real system calls, with a call of `watch` after each change of any thread's CPUs. */
function watchAffinity(watch) {
  const koffi = createRequire(import.meta.url)('koffi');
  const load = (path) => {
    const library = koffi.load(path);
    const func = (name, ...signature) => {
      const call = library.func(name, ...signature);
      if (name !== 'sched_setaffinity') return call;
      return (...args) => {
        const result = call(...args);
        watch();
        return result;
      };
    };
    return { func };
  };
  return bindLinux({ ...koffi, load }).threads;
}

/** The system's id of a Worker that lasts as long as the test. */
async function startOtherThread() {
  const source = `const { parentPort } = require('node:worker_threads');
    parentPort.on('message', () => {}).postMessage(require('node:fs').readlinkSync('/proc/thread-self'));`;
  const worker = new Worker(source, { eval: true });
  onTestFinished(() => worker.terminate());
  const [path] = await once(worker, 'message');
  return Number(path.split('/').at(-1));
}

describe.runIf(system)('a thread that leaves a CPU', () => {
  const hasTwoCpus = availableParallelism() > 1;

  test('may still use all that it could before', () => {
    const before = maskOf(system.currentThread());
    for (const cpu of [system.currentCpu(), -1, 5000]) system.leaveCpu(cpu);
    expect(maskOf(system.currentThread())).toBe(before);
  });

  // Linux may move a thread back at once, so where it is afterwards proves little. What it was allowed meanwhile does.
  test.runIf(hasTwoCpus).for(['itself', 'its id'])('is barred from it for a moment, named by %s', async (how) => {
    const named = how === 'itself' ? undefined : await startOtherThread();
    const thread = named ?? system.currentThread();
    const [all, cpu, masks] = [maskOf(thread), system.currentCpu(), []];
    watchAffinity(() => masks.push(maskOf(thread))).leaveCpu(cpu, named);
    expect(masks).toEqual([all & ~(1n << BigInt(cpu)), all]);
  });

  test.runIf(hasTwoCpus)('is on another afterwards, most of the time', () => {
    const moves = Array.from({ length: 40 }, () => {
      const cpu = system.currentCpu();
      system.leaveCpu(cpu);
      return system.currentCpu() !== cpu;
    });
    expect(moves.filter(Boolean).length).toBeGreaterThan(20);
  });
});
