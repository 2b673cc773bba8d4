// `node --import @heddle/profiler/register app.js` profiles a whole program, and writes the trace and the report when
// it ends.
import { accessSync, constants, existsSync, mkdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { HeddleError } from '@heddle/types';
import type { Level } from './levels.js';
import { startProfile } from './profile.js';
import { reportHtml } from './report/html.js';
import { traceRuntime } from './runtime/tracing.js';
import { chromeJson } from './trace/chrome-json.js';
import { writeNewSync } from './trace/write-file.js';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

function configuredLevel(): Level {
  const text = process.env.HEDDLE_PROFILE_LEVEL || '1';
  if (/^[123]$/.test(text)) return Number(text) as Level;
  throw new HeddleError('INVALID_ARGUMENT', `HEDDLE_PROFILE_LEVEL is "${text}". Set it to 1, 2 or 3.`);
}

/** Node's recursive `mkdir` never returns under a folder that was deleted while it is open. */
function makeFolder(folder: string): void {
  const parent = path.dirname(folder);
  if (parent !== folder && !existsSync(parent)) makeFolder(parent);
  try {
    mkdirSync(folder);
  } catch (error) {
    if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw error;
  }
}

/** Made at the start, so that a folder that cannot be had stops the program before its work and not after. */
function configuredFolder(): string {
  const folder = path.resolve(process.env.HEDDLE_PROFILE_DIR ?? '');
  try {
    makeFolder(folder);
    accessSync(folder, constants.W_OK);
    return folder;
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const message = `Cannot write a profile in ${folder} (${code}). Set HEDDLE_PROFILE_DIR to a writable folder.`;
    throw new HeddleError('FAILED_PRECONDITION', message, { cause });
  }
}

function profileProcess(): void {
  const level = configuredLevel();
  const folder = configuredFolder();
  // The name needs the process id because child processes inherit the flag, and the time because a container gives
  // every run the same process id.
  const stem = path.join(folder, `heddle-${new Date().toISOString().replace(/\W|\d+Z/g, '')}-${process.pid}`);
  const profile = startProfile({ level, asyncContext: true, runtime: true });

  const finish = (): void => {
    process.off('exit', finish);
    for (const signal of SIGNALS) process.off(signal, onSignal);
    try {
      const trace = profile.stop();
      writeNewSync(`${stem}.json`, chromeJson(trace));
      writeNewSync(`${stem}.html`, reportHtml(trace, path.basename(process.argv[1] ?? 'node')));
      console.error(`heddle: wrote ${stem}.json and ${stem}.html`);
    } catch (error) {
      console.error(`heddle: ${(error as Error).message}`);
    }
  };
  const onSignal = (signal: NodeJS.Signals): void => {
    finish();
    // Listening took the signal's default action away. A program that listens too decides for itself.
    if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
  };
  process.on('exit', finish);
  // This listener runs first. So the program's `once` listeners are still there when it counts them, and a library
  // that counts listeners in its own finds this one already removed.
  for (const signal of SIGNALS) process.prependListener(signal, onSignal);
}

// Workers inherit the flag too. The main thread's profile records their calls, but each must observe its own channels.
if (isMainThread) profileProcess();
else traceRuntime();
