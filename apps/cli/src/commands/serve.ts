import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import path from 'node:path';
import { type ModelSource, readRepository, serve as startServer } from '@heddle/server';
import { invalid, quote } from '../errors.js';
import { type SessionFlags, sessionOptions } from '../flags.js';
import { print } from '../print/result.js';

interface ServeFlags extends SessionFlags {
  json?: boolean;
  host?: string;
  port?: number;
  batch?: Map<string, number>;
  batchDelay?: Map<string, number>;
  maxBody?: number;
  maxElements?: number;
  maxRequests?: number;
  maxQueue?: number;
  drainDelay?: number;
  drainTimeout?: number;
  profiling?: boolean;
}

const MiB = 2 ** 20;
const DEFAULT_BODY_MIB = 64;
const BODY_LIMIT_MIB = 2048;
const STOP_SIGNALS = ['SIGINT', 'SIGTERM'] as const;
/** A launcher such as npx passes on the Ctrl-C that the terminal has sent too, so one signal can come twice. */
const ECHO_MS = 1000;

/** Resolves at the first signal to stop. A later one finds no listener, and so ends the process at once. */
function untilStopped(): Promise<void> {
  return new Promise((resolve) => {
    function hear(heard: NodeJS.Signals): void {
      resolve();
      for (const name of STOP_SIGNALS) if (name !== heard) process.off(name, hear);
      setTimeout(() => process.off(heard, hear), ECHO_MS).unref();
    }
    for (const name of STOP_SIGNALS) process.on(name, hear);
  });
}

/** An argument is NAME=FILE, a file that gives its own name, or a model repository. A path may hold an equals sign. */
async function modelsOf(argument: string): Promise<ModelSource[]> {
  const named = existsSync(argument) ? null : /^([^=]*)=(.*)$/s.exec(argument);
  if (named) return [{ name: named[1], path: named[2] }];
  const { name, ext } = path.parse(argument);
  const isFile = ext.toLowerCase() === '.onnx' && !existsSync(path.join(argument, '/'));
  return isFile ? [{ name, path: argument }] : readRepository(argument);
}

/** The flags win over a model's config.pbtxt. */
function withBatching(models: readonly ModelSource[], { batch, batchDelay }: ServeFlags): ModelSource[] {
  for (const name of [...(batch?.keys() ?? []), ...(batchDelay?.keys() ?? [])]) {
    if (!models.some((model) => model.name === name)) invalid(`There is no model ${quote(name)} to batch.`);
  }
  return models.map((model) => {
    const maxBatchSize = batch?.get(model.name) ?? model.batching?.maxBatchSize;
    const maxDelayMs = batchDelay?.get(model.name) ?? model.batching?.maxDelayMs;
    if (maxBatchSize !== undefined) return { ...model, batching: { maxBatchSize, maxDelayMs } };
    return maxDelayMs === undefined ? model : invalid(`--batch-delay for ${quote(model.name)} needs --batch too.`);
  });
}

/** The server checks these too, but in bytes, and under the names of its options. */
function checkSizes({ maxBody = DEFAULT_BODY_MIB, maxQueue = Infinity }: ServeFlags): void {
  if (maxBody >= BODY_LIMIT_MIB) invalid(`--max-body must be under ${BODY_LIMIT_MIB} MiB.`);
  if (maxQueue < maxBody) invalid(`--max-queue must hold one body, so lower --max-body from ${maxBody} MiB too.`);
}

/** Serves until SIGINT or SIGTERM, and then drains. A second signal ends the process at once. */
export async function serve(args: readonly string[], flags: ServeFlags): Promise<void> {
  const models = withBatching((await Promise.all(args.map(modelsOf))).flat(), flags);
  checkSizes(flags);
  // A session's option limits one run, and the server has as many runs at once as its pool has threads.
  if (flags.threads) process.env.HEDDLE_THREAD_POOL_SIZE = String(Math.min(flags.threads, availableParallelism()));
  const scaled = (value: number | undefined, unit: number): number | undefined => value && Math.ceil(value * unit);
  // Listening starts now: as a container's first process, Node.js would otherwise ignore a signal while models load.
  const stopped = untilStopped();
  const starting = startServer({
    models,
    host: flags.host,
    port: flags.port,
    session: sessionOptions(flags),
    profiling: flags.profiling,
    maxBodyBytes: scaled(flags.maxBody, MiB),
    maxQueueBytes: scaled(flags.maxQueue, MiB),
    maxElements: flags.maxElements,
    maxRequests: flags.maxRequests,
    drainDelayMs: scaled(flags.drainDelay, 1000),
    drainTimeoutMs: scaled(flags.drainTimeout, 1000),
  });
  // Until the models have loaded no request is taken, so there is nothing to drain.
  const server = (await Promise.race([starting, stopped])) ?? process.exit(0);
  const names = [...new Set(models.map(({ name }) => name))];
  const lines = [`Serving ${names.join(', ')} on ${server.url}`];
  print({ json: { url: server.url, models: names }, lines }, flags.json === true);
  await stopped;
  await server.close();
}
