// A new process starts no Worker for its first runs: native code has a team of system threads, and WebAssembly runs on
// the calling thread.
import { execFileSync } from 'node:child_process';
import { availableTargets } from '@heddle/xnn-fusion';
import { describe, expect, test } from 'vitest';

/** Each product takes a millisecond or so, and the first run is under the limit for running alone. */
function printed(body, env = {}) {
  const script = `
    import { readdirSync, readFileSync } from 'node:fs';
    import { threadPoolState } from '@heddle/tasking';
    import { constant, fuse, tensor } from '@heddle/xnn-fusion';
    const numbers = (length) => Float32Array.from({ length }, (_, i) => Math.sin(i * i) / 16);
    const [x, w] = [tensor(numbers(128 * 256), [128, 256]), constant(numbers(256 * 256), [256, 256])];
    const build = (g, x, w) => Array(40).fill(w).reduce((y, w) => g.tanh(g.dot(y, w)), x);
    const layers = fuse(build);
    const expected = fuse(build, { threads: 1 }).runSync([x, w]).read().join();
    const isRight = (y) => y.read().join() === expected;
    const helpers = () => readdirSync('/proc/self/task').filter((id) => readFileSync('/proc/self/task/' + id + '/comm', 'utf8').startsWith('heddle-'));
    ${body}`;
  return execFileSync(process.execPath, ['--input-type=module', '-e', script], {
    encoding: 'utf8',
    env: { ...process.env, ...env },
    timeout: 60_000,
  }).trim();
}

test('on WebAssembly, one run starts no worker and lets the event loop turn, and further runs start them', () => {
  const body = `
    let turns = 0;
    layers.explain([x, w]);
    (function count() { turns++; setImmediate(count).unref(); })();
    console.log(isRight(await layers.run([x, w])), turns > 2, threadPoolState());
    for (let i = 0; i < 40; i++) if (!isRight(await layers.run([x, w]))) console.log('wrong');
    console.log(threadPoolState());`;
  expect(printed(body, { HEDDLE_TARGET: 'wasm' })).toBe('true true pre-init\nactive');
});

test('first runs that overlap are all right, and one can be aborted', () => {
  const body = `
    const controller = new AbortController();
    const first = layers.run([x, w], controller).catch((error) => error.code);
    const others = Promise.all([1, 2, 3].map(() => layers.run([x, w])));
    setImmediate(() => controller.abort());
    console.log(await first, (await others).every(isRight));`;
  expect(printed(body)).toBe('ABORTED true');
});

describe.skipIf(availableTargets().length === 1)('a team', () => {
  // More threads than most machines have CPUs, so that helpers are late, preempted and missing.
  const env = { HEDDLE_TARGET: '', HEDDLE_THREAD_POOL_SIZE: '5' };

  test('gives the same bits on any number of threads, in any order, and never starts the pool', () => {
    const body = `
      const functions = [5, 2, 1, 3, 9].map((threads) => fuse(build, { threads }));
      let wrong = 0;
      for (let i = 0; i < 40; i++) {
        wrong += Number(!isRight(await functions[i % 5].run([x, w])));
        wrong += Number(!isRight(functions[(3 * i) % 5].runSync([x, w])));
      }
      console.log(wrong, helpers().length, layers.threads, threadPoolState());`;
    expect(printed(body, env)).toBe('0 4 5 pre-init');
  });

  test('leaves the event loop free, lets the caller run and pack meanwhile, and stops on an abort', () => {
    const body = `
      const endless = fuse((g, x, w) => g.loop(2 ** 30, [x], (_, [y]) => ({ states: [g.tanh(g.dot(y, w))] })).states[0]);
      const controller = new AbortController();
      const run = endless.run([x, w], controller).catch((error) => error.code);
      while (helpers().length === 0) await new Promise((resolve) => setTimeout(resolve, 5));
      await new Promise((resolve) => setTimeout(resolve, 300));
      const meanwhile = isRight(layers.runSync([x, constant(w.read(), w.shape)]));
      controller.abort();
      console.log(meanwhile, await run, isRight(await layers.run([x, w])), threadPoolState());`;
    expect(printed(body, env)).toBe('true ABORTED true pre-init');
  });

  test('runs chains and the steps of JavaScript between its own, and reports an index out of range', () => {
    const body = `
      const picture = tensor(numbers(96 * 96 * 16), [1, 96, 96, 16]);
      const filter = constant(numbers(9 * 16 * 16), [3, 3, 16, 16]);
      const mixed = (g, x, f, at) => {
        const layers = (y) => [f, f, f].reduce((y, f) => g.relu(g.convolution(y, f, { padding: 'same' })), y);
        const rows = g.topK(g.reduceSum(layers(x), [0, 2, 3]), 3).indices;
        return g.gather(layers(g.tanh(x)), g.add(g.pow(rows, 1), at), 1);
      };
      const inputs = (at) => [picture, filter, { data: Int32Array.of(at), shape: [] }];
      const onWasm = fuse(mixed, { target: 'wasm', threads: 1 }).runSync(inputs(0)).read();
      const chained = fuse(mixed, { useSlinky: true, useWinograd: false });
      const { kernels } = chained.explain(inputs(0));
      const isClose = (await chained.run(inputs(0))).read().every((y, i) => Math.abs(y - onWasm[i]) < 1e-5);
      const code = await chained.run(inputs(96)).catch((error) => error.code);
      console.log(kernels.some(({ name }) => name.includes('bands')), kernels.some((k) => k.interpreted), isClose, code, threadPoolState());`;
    expect(printed(body, { ...env, HEDDLE_THREAD_POOL_SIZE: '2' })).toBe('true true true OUT_OF_RANGE pre-init');
  });

  test('lets the process exit in mid-run', () => {
    const body = `
      const endless = fuse((g, x, w) => g.loop(2 ** 30, [x], (_, [y]) => ({ states: [g.tanh(g.dot(y, w))] })).states[0]);
      void endless.run([x, w]);
      process.on('exit', () => console.log(isRight(layers.runSync([x, w]))));
      setTimeout(() => process.exit(0), 300);`;
    expect(printed(body, env)).toBe('true');
  });
});
