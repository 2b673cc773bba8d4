import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadSystem } from '../dist/runtime/linux.js';

const system = loadSystem();

test.runIf(typeof system !== 'string')('a thread that leaves a CPU may still use all that it could before', () => {
  const allowed = () => /Cpus_allowed_list:.*/.exec(readFileSync('/proc/thread-self/status', 'utf8'))[0];
  const before = allowed();
  for (const cpu of [system.currentCpu(), -1, 5000]) system.leaveCpu(cpu);
  expect(allowed()).toBe(before);
});
