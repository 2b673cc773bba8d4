// Times a start: from before an engine's import to its first result, in a new process.
import { fork } from 'node:child_process';
import { createRequire } from 'node:module';
import type { InferenceSession } from '@heddle/onnx';
import { HeddleError } from '@heddle/types';
import { type SessionFlags, sessionOptions } from '../flags.js';
import type { StartedModel } from '../model.js';
import { Progress } from '../print/progress.js';
import { type PlainTensor, toPlain } from './copy-tensor.js';

/** What differs between the engines. */
export interface EngineSetup {
  readonly name: string;
  /** The file to `require` the engine from. */
  readonly entry: string;
  readonly options: InferenceSession.SessionOptions;
  /** The names of the outputs to ask for. */
  readonly fetches: readonly string[];
}

/** What `start-process.ts` is sent. */
export interface StartRequest extends EngineSetup {
  readonly model: string;
  readonly inputs: readonly (readonly [name: string, tensor: PlainTensor])[];
}

export type StartReply = { readonly ms: number } | { readonly error: string };

export const heddleSetup = ({ session }: StartedModel, flags: SessionFlags): EngineSetup => ({
  name: 'Heddle',
  entry: createRequire(import.meta.url).resolve('@heddle/onnx'),
  options: sessionOptions(flags),
  fetches: session.outputNames,
});

/** It resolves only when the process has ended, so that two starts never overlap. */
function timeStart(request: StartRequest): Promise<number> {
  return new Promise((resolve, reject) => {
    const child = fork(new URL('./start-process.js', import.meta.url), {
      serialization: 'advanced',
      execArgv: [],
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    let reply: StartReply | undefined;
    child.once('message', (message: StartReply) => (reply = message));
    child.once('error', reject).once('close', (status, signal) => {
      if (reply && 'ms' in reply) return resolve(reply.ms);
      const reason = reply?.error ?? `it ended with ${signal ?? `status ${status}`}.`;
      reject(new HeddleError('INTERNAL', `${request.name} failed in a new process: ${reason}`));
    });
    // If sending fails, the process has ended, and `close` reports how.
    child.send(request, () => {});
  });
}

/** The milliseconds of `count` starts of each engine. The engines alternate, in an order that reverses each round. */
export async function measureStarts(
  engines: readonly EngineSetup[],
  { file, feeds }: StartedModel,
  count: number,
): Promise<number[][]> {
  using progress = new Progress('Starting');
  const inputs = Object.entries(feeds.tensors).map(([name, tensor]) => [name, toPlain(tensor)] as const);
  const records = engines.map((engine) => ({ engine, times: [] as number[] }));
  for (let round = 0; round < count; round++) {
    for (const { engine, times } of round % 2 ? records.toReversed() : records)
      times.push(await timeStart({ ...engine, model: file, inputs }));
    progress.update((round + 1) / count);
  }
  return records.map(({ times }) => times);
}
