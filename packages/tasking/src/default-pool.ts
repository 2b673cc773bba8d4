import { performance } from 'node:perf_hooks';
import { threadId } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import { context } from './context.js';
import { invalid } from './errors.js';
import { checkPoolOptionNames, type ThreadPoolOptions } from './options.js';
import type { Pool } from './pool.js';
import { checkSize, chooseSize, usableCpus } from './size.js';
import { type TaskGroup, throwFirst } from './tasks/group.js';
import {
  type CloseOptions,
  closeTimeout,
  createDefaultPool,
  schedulerOf,
  type ThreadPool,
  within,
} from './thread-pool.js';

/** The default pool as its own workers reach it. */
export interface InheritedPool {
  readonly pool: Pool;
  group(id: number): TaskGroup;
}

const inherited = () => context.inherited as InheritedPool | undefined;

/** This thread's default pool. A closed one stays here until the next use replaces it. */
let owned: ThreadPool | undefined;
let stopping: { pool: ThreadPool; done: Promise<void> } | undefined;

/** Where this thread's default pool is in its life. After `finalized`, any use starts a new one. */
export function threadPoolState(): 'pre-init' | 'active' | 'finalized' {
  if (inherited()) return 'active';
  return owned ? (owned.closed ? 'finalized' : 'active') : 'pre-init';
}

let cpus: number | undefined;

/** How many workers the default pool has, or would have if it started now. This does not start it. */
export function defaultPoolSize(): number {
  return threadPoolState() === 'active' ? getThreadPool().size : chooseSize(undefined, (cpus ??= usableCpus()), false);
}

/** Starts the default pool. If it is active already, nothing happens and `options` are not used. */
export function setup(options?: ThreadPoolOptions): void {
  checkPoolOptionNames(options);
  if (!inherited()) ownPool(options);
}

/**
 * The default pool, which starts on first use. It belongs to the thread that started it and is shared with its
 * workers. Any other Worker has its own.
 */
export function getThreadPool(): Pool {
  return inherited()?.pool ?? ownPool();
}

/** Starts the default pool with `size` workers, or resizes it. Returns the size. */
export function initializeThreadPool(size: number): number {
  checkOwner('initializeThreadPool');
  ownPool({ size: checkSize(size) }).resize(size);
  return size;
}

/**
 * The default pool's group with this id, which is the same group on the pool's owner and on all its workers.
 *
 * @param id By default the calling thread's `threadId`.
 */
export function getTaskGroup(id: number = threadId): TaskGroup {
  if (!Number.isSafeInteger(id) || id < 0) throw invalid("A task group's id", 'a whole number, 0 or more', id);
  return inherited()?.group(id) ?? schedulerOf(ownPool()).group(id);
}

/** Joins every group from `getTaskGroup`, the workers' too, until all are empty. It throws as a group's join does. */
export async function join(): Promise<void> {
  checkOwner('join');
  if (owned) await joinGroups(owned);
}

/** Joins the groups and closes the default pool, even if a task failed, whose error it then throws. */
export async function shutdown(options?: CloseOptions): Promise<void> {
  checkOwner('shutdown');
  const timeout = closeTimeout(options);
  if (!owned) return;
  // Only the first call reports a failure.
  if (stopping?.pool === owned) return stopping.done.catch(() => {});
  stopping = { pool: owned, done: drainAndClose(owned, timeout) };
  await stopping.done;
}

async function drainAndClose(pool: ThreadPool, timeout: number): Promise<void> {
  const deadline = performance.now() + timeout;
  const joined = joinGroups(pool);
  await within(timeout, joined);
  const closed = pool.close({ timeout: Math.max(0, Math.round(deadline - performance.now())) });
  await closed.catch(() => {});
  // Tasks outside any group may have added to one while the pool was draining.
  const outcomes = await Promise.allSettled([joined.then(() => joinGroups(pool)), closed]);
  throwFirst(outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as unknown] : [])));
}

async function joinGroups(pool: ThreadPool): Promise<void> {
  const errors: unknown[] = [];
  for (;;) {
    const groups = [...schedulerOf(pool).groups.values()].filter((group) => !group.isEmpty);
    if (groups.length === 0) return throwFirst(errors);
    for (const outcome of await Promise.allSettled(groups.map((group) => group.join()))) {
      if (outcome.status === 'rejected') errors.push(outcome.reason);
    }
  }
}

function ownPool(options?: ThreadPoolOptions): ThreadPool {
  if (!owned || owned.closed) owned = createDefaultPool(options);
  return owned;
}

function checkOwner(name: string): void {
  if (!inherited()) return;
  const message = `${name}() is for the thread that owns the default pool, and this is one of its workers.`;
  throw new HeddleError('FAILED_PRECONDITION', message);
}
