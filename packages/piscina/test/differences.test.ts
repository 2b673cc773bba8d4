// What the README says differs from piscina, where a program can come to rely on it.
import { AsyncLocalStorage } from 'node:async_hooks';
import { taskingDomain } from '@heddle/tasking';
import { expect, onTestFinished, test, vi } from 'vitest';
import { fixture, starter, until } from './support.js';

const start = starter('@heddle/piscina');

test('an unknown option, a load balancer and a worker that exits between tasks each warn once', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  for (let twice = 0; twice < 2; twice++) {
    const pool = start({ useAtomics: true, loadBalancer: (_task, workers) => workers[0] });
    expect(await pool.run({ a: 1, b: 2 }, { timeout: 1 })).toBe(3);
    if (twice === 1) await pool.threads[0].terminate();
    await until(() => twice === 0 || warn.mock.calls.length === 5);
    await pool.close({ now: true });
  }
  const words = ['"useAtomics"', '"loadBalancer"', '"timeout"', '"now"', 'piscina.0 exited'];
  expect(warn.mock.calls.map(([message]) => message)).toEqual(words.map((word) => expect.stringContaining(word)));
});

test('a module that fails to load rejects the tasks that wait for it, and is no `error` event besides', async () => {
  const [pool, errors] = [start({ filename: fixture('broken.cjs') }), []];
  pool.on('error', (error) => errors.push(error));
  await expect(pool.run(1)).rejects.toThrow('no handler today');
  await until(() => pool.threads.length === 0);
  await pool.destroy();
  expect(errors).toEqual([]);
});

test('utilization is the share of the time in use', async () => {
  const pool = start();
  await pool.run(20, { name: 'busy' });
  const busyMs = pool.utilization * pool.duration;
  expect(busyMs).toBeGreaterThan(19.9);
  expect(pool.utilization).toBeLessThan(1);
});

test("a task that waited in a custom queue is traced in its own caller's context", async () => {
  const held = [];
  const taskQueue = {
    get size() {
      return held.length;
    },
    push: (task) => held.push(task),
    shift: () => held.shift() ?? null,
    remove: (task) => held.splice(held.indexOf(task), 1),
  };
  const pool = start({ minThreads: 1, maxThreads: 1, taskQueue });
  const [request, seen] = [new AsyncLocalStorage(), new Set()];
  const subscription = taskingDomain.subscribe('submit', () => seen.add(request.getStore()));
  onTestFinished(() => subscription.stop());
  await Promise.all(['a', 'b', 'c'].map((name) => request.run(name, () => pool.run({ a: 1, b: 2 }))));
  expect([...seen]).toEqual(expect.arrayContaining(['a', 'b', 'c']));
});
