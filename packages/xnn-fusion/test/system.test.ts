import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { describe, expect, test } from 'vitest';
import { loadSystem } from '../dist/runtime/system/load.js';

const system = loadSystem().threads;

describe.runIf(system)('a thread that leaves a CPU', () => {
  test('may still use all that it could before', () => {
    const allowed = () => /Cpus_allowed_list:.*/.exec(readFileSync('/proc/thread-self/status', 'utf8'))[0];
    const before = allowed();
    for (const cpu of [system.currentCpu(), -1, 5000]) system.leaveCpu(cpu);
    expect(allowed()).toBe(before);
  });

  // The system is free to move it back at once, so only most of the moves can be seen.
  test.runIf(availableParallelism() > 1).for(['itself', 'its id'])('is on another afterwards, named by %s', (how) => {
    const moves = Array.from({ length: 40 }, () => {
      const cpu = system.currentCpu();
      system.leaveCpu(cpu, how === 'itself' ? undefined : system.currentThread());
      return system.currentCpu() !== cpu;
    });
    expect(moves.filter(Boolean).length).toBeGreaterThan(20);
  });
});
