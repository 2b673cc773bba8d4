import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { JobEngine } from './runtime.js';

export interface TrialSetup {
  readonly engine: JobEngine;
  /** A name in `jobCases`. */
  readonly job: string;
  /** The folder that holds the models' folders. */
  readonly hub: string;
  /** Without it, the engine chooses. */
  readonly threads?: number;
  /** Whether transformers.js streams the model's files, as it does unless it is told otherwise. */
  readonly streams: boolean;
}

export interface Trial {
  /** From before the import of the engine and transformers.js to the last result. */
  readonly seconds: number;
  readonly peakMiB: number;
  /** How late a 5 ms timer was, at worst, from the end of the import on. */
  readonly lateMs: number;
  readonly rows: readonly Float32Array[];
}

export type TrialReply = { trial: Trial } | { error: { message: string; code: unknown } };

/** Does a job once in a new process. It settles only when that process has ended, so trials never overlap. */
export async function runTrial(setup: TrialSetup): Promise<Trial> {
  const child = fork(new URL('./trial-process.js', import.meta.url), [JSON.stringify(setup)], {
    serialization: 'advanced',
    execArgv: [],
    // transformers.js prints a model's inputs when a run fails, so what it prints is shown only after a crash.
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  let reply: TrialReply | undefined;
  let stderr = '';
  child.on('message', (message: TrialReply) => (reply = message));
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text));
  const [status, signal] = (await once(child, 'close')) as [number | null, string | null];
  if (!reply) throw new Error(`The process of ${setup.engine} ended with ${signal ?? `status ${status}`}.\n${stderr}`);
  if ('trial' in reply) return reply.trial;
  throw Object.assign(new Error(reply.error.message), { code: reply.error.code });
}
