// Runs a contender in a process of its own. Engines that share a process also share onnxruntime-common, and register
// over each other there; apart, each can prove that it is the one that ran, and none pays for another's garbage.
import { type ChildProcess, fork } from 'node:child_process';
import type { Contender } from './timing.js';

/** Work that is ready to be timed. */
export interface Prepared<Facts> {
  /** What the suite needs before it times anything, such as a first result. It must be cloneable. */
  readonly facts: Facts;
  work(): unknown;
}

export type Request = { module: string; setup: unknown } | { turnMs: number };
export type Reply = { value: unknown } | { error: { message: string; code: unknown } };

export interface Isolated<Facts> extends Contender, Disposable {
  readonly facts: Facts;
}

function ask(child: ChildProcess, request: Request): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const onExit = (status: number | null, signal: string | null): void =>
      reject(new Error(`The process ended with ${signal ?? `status ${status}`}.`));
    child.once('exit', onExit).once('message', (reply: Reply) => {
      child.off('exit', onExit);
      if ('value' in reply) resolve(reply.value);
      else reject(Object.assign(new Error(reply.error.message), { code: reply.error.code }));
    });
    child.send(request, (error) => error && reject(error));
  });
}

/**
 * Starts a process that calls the `prepare(setup)` of `module`, which gives a `Prepared`, or a `Contender` that takes
 * its own measurements. Disposing ends it.
 */
export async function isolate<Facts>(
  module: URL,
  setup: unknown,
  env: Record<string, string> = {},
): Promise<Isolated<Facts>> {
  const child = fork(new URL('./isolated-process.js', import.meta.url), {
    serialization: 'advanced',
    execArgv: [],
    env: { ...process.env, ...env },
  });
  try {
    return {
      facts: (await ask(child, { module: module.href, setup })) as Facts,
      turn: async (turnMs) => (await ask(child, { turnMs })) as number,
      [Symbol.dispose]: () => void child.kill(),
    };
  } catch (error) {
    child.kill();
    throw error;
  }
}
