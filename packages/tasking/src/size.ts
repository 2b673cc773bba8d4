import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { posix } from 'node:path';
import { invalid } from './errors.js';

/** The most workers that one pool can have. Shared tables are laid out for this many. */
export const MAX_WORKERS = 512;

const SIZE_VARIABLE = 'HEDDLE_THREAD_POOL_SIZE';
export const VALID_SIZE = `a whole number from 0 to ${MAX_WORKERS}`;

/** Returns `size` if a pool can have that many workers. */
export function checkSize(size: number): number {
  if (!Number.isInteger(size) || size < 0 || size > MAX_WORKERS) throw invalid("A pool's size", VALID_SIZE, size);
  return size;
}

/** The explicit size, else the environment's, else one that suits the CPUs. */
export function chooseSize(explicit: number | undefined, cpus: number, background: boolean): number {
  if (explicit !== undefined) return checkSize(explicit);
  const text = process.env[SIZE_VARIABLE]?.trim();
  if (!text) return background ? Math.min(Math.max(cpus >> 1, 1), 4) : Math.min(cpus, MAX_WORKERS);
  if (!/^\d+$/.test(text) || Number(text) > MAX_WORKERS) throw invalid(SIZE_VARIABLE, VALID_SIZE, text);
  return Number(text);
}

/** How many threads can run at once, given the affinity mask and any cgroup quota. */
export function usableCpus(read: (path: string) => string | undefined = readIfPresent): number {
  return Math.max(1, Math.min(availableParallelism(), Math.floor(cgroupQuota(read))));
}

/** The tightest CPU quota on this process's cgroup and its ancestors, in CPUs; Infinity if there is none. */
export function cgroupQuota(read: (path: string) => string | undefined): number {
  let tightest = Infinity;
  for (const line of read('/proc/self/cgroup')?.split('\n') ?? []) {
    const [, controllers, path] = /^\d+:([^:]*):(\/.*)$/.exec(line) ?? [];
    if (path === undefined) continue;
    const v2 = controllers === '';
    if (!v2 && !controllers.split(',').includes('cpu')) continue;
    // A container often sees its own group at the root of the mount, under whatever name the host gave it.
    for (let group = posix.normalize(path); ; group = posix.dirname(group)) {
      for (const mount of v2 ? [''] : new Set([controllers, 'cpu'])) {
        const file = (name: string) => read(posix.join('/sys/fs/cgroup', mount, group, name));
        const [quota, period] = v2
          ? (file('cpu.max')?.split(' ') ?? [])
          : [file('cpu.cfs_quota_us'), file('cpu.cfs_period_us')];
        // No limit is written "max" or -1, and neither passes.
        const cpus = Number(quota) / Number(period);
        if (cpus > 0) tightest = Math.min(tightest, cpus);
      }
      if (group === '/') break;
    }
  }
  return tightest;
}

function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}
