import { existsSync, readFileSync } from 'node:fs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { HugePages } from '../dist/runtime/huge-pages.js';
import { loadSystem } from '../dist/runtime/system/load.js';

const system = loadSystem();
const MiB = 2 ** 20;

/** Memory under the policy, whose timed faults take `faultTimes` milliseconds, in order. */
function watched(faultTimes) {
  const { buffer } = new WebAssembly.Memory({ initial: 1024 });
  const pages = new Uint8Array(buffer);
  const address = system.addressOf(pages);
  const policy = new HugePages(system.adviseHugePages, pages, address);
  const clock = faultTimes.flatMap((time) => [0, time]);
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  vi.spyOn(performance, 'now').mockImplementation(() => clock.shift() ?? 0);
  const advice = () => {
    const mappings = readFileSync('/proc/self/smaps', 'utf8').matchAll(/^(\w+)-(\w+) [^]*?^VmFlags:(.*)/gm);
    const flags = [...mappings].find(([, from, to]) => parseInt(from, 16) <= address && address < parseInt(to, 16))[3];
    return { hg: 'huge', nh: 'small' }[/\b(hg|nh)\b/.exec(flags)[1]];
  };
  return { policy, pages, advice, faultsLeft: () => clock.length / 2 };
}

describe.runIf(system.adviseHugePages && existsSync('/sys/kernel/mm/transparent_hugepage'))('the heap', () => {
  afterEach(() => void vi.useRealTimers().restoreAllMocks());

  test('keeps to huge pages unless two faults in a row are slow', () => {
    const { policy, advice, faultsLeft } = watched([5, 0.1, 5, 0.1]);
    policy.onBlock(0, 20 * MiB);
    policy.onBlock(20 * MiB, 40 * MiB);
    expect([advice(), faultsLeft()]).toEqual(['huge', 0]);
  });

  test('takes small pages while huge ones are slow, and later asks for huge ones again', () => {
    const { policy, pages, advice } = watched([5, 5]);
    policy.onBlock(0, 20 * MiB);
    policy.prefer(pages);
    expect(advice()).toBe('small');
    vi.runAllTimers();
    expect(advice()).toBe('huge');
  });

  test('touches nothing outside the new block', () => {
    const { policy, pages } = watched([5, 0.1, 5, 5]);
    const blocks = [
      [5 * MiB, 12 * MiB],
      [13 * MiB, 13 * MiB + 64],
      [30 * MiB, 40 * MiB],
    ];
    pages.fill(1, 0, 48 * MiB);
    for (const [start, end] of blocks) policy.onBlock(start, end);
    const touched = [];
    for (let at = pages.indexOf(0); at < 48 * MiB; at = pages.indexOf(0, at + 1)) touched.push(at);
    expect(touched).toHaveLength(4);
    expect(touched.filter((at) => !blocks.some(([start, end]) => start <= at && at < end))).toEqual([]);
  });
});
