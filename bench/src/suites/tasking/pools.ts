// The pools behind one interface. Each is imported only when it is started, and has its default settings but for
// a fixed number of workers.
import type { bill, busy, barrier } from './tasks.js';

type Unary = { bill: typeof bill; busy: typeof busy; barrier: typeof barrier };

export interface AnyPool {
  add(a: number, b: number): Promise<number>;
  run<Name extends keyof Unary>(name: Name, argument: Parameters<Unary[Name]>[0]): Promise<ReturnType<Unary[Name]>>;
}

export const tasksUrl = new URL('./tasks.js', import.meta.url);

const peerOptions = (workers: number) => ({
  filename: tasksUrl.href,
  name: 'addPair',
  minThreads: workers,
  maxThreads: workers,
});

function fromPeer(pool: { run(argument: unknown, options?: { name: string }): Promise<unknown> }): AnyPool {
  return {
    add: (a, b) => pool.run([a, b]) as Promise<number>,
    run: (name, argument) => pool.run(argument, { name }) as Promise<never>,
  };
}

async function withPiscinaApi(from: 'piscina' | '@heddle/piscina', workers: number): Promise<AnyPool> {
  const { Piscina } = (await import(from)) as typeof import('piscina');
  return fromPeer(new Piscina(peerOptions(workers)));
}

export const pools = {
  async heddle(size: number): Promise<AnyPool> {
    const { ThreadPool } = await import('@heddle/tasking');
    const pool = new ThreadPool({ size });
    const tasks = await pool.load(tasksUrl);
    return {
      add: (a, b) => pool.run(tasks.add, [a, b]) as Promise<number>,
      run: (name, argument) => pool.run(tasks[name], [argument]) as Promise<never>,
    };
  },
  '@heddle/piscina': (workers: number) => withPiscinaApi('@heddle/piscina', workers),
  piscina: (workers: number) => withPiscinaApi('piscina', workers),
  async tinypool(workers: number): Promise<AnyPool> {
    const { Tinypool } = await import('tinypool');
    return fromPeer(new Tinypool(peerOptions(workers)));
  },
};

export type PoolName = keyof typeof pools;

/** Starts a pool, and waits until that many different workers have each run a task. */
export async function startReady(name: PoolName, workers: number): Promise<AnyPool> {
  const pool = await pools[name](workers);
  const missing = new Int32Array(new SharedArrayBuffer(4)).fill(workers);
  const threads = new Set(await Promise.all(Array.from({ length: workers }, () => pool.run('barrier', missing))));
  if (threads.size !== workers || threads.has(0)) throw new Error(`${name} did not run on ${workers} workers.`);
  return pool;
}
