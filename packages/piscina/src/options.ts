import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import type { ResourceLimits, WorkerOptions } from 'node:worker_threads';
import type { TransferListItem } from '@heddle/tasking';
import { optionChecker } from '@heddle/types';
import { FixedQueue, type PiscinaTask, type TaskQueue } from './task-queue.js';
import type { Untyped } from './this-thread.js';

/** How a pool is made. */
export interface Options {
  /** The module of the handlers, as a path or a `file:` URL. */
  filename?: string | null;
  /** The export to call. The default is `default`. */
  name?: string;
  /** The fewest workers. The default is half the CPUs. */
  minThreads?: number;
  /** The most workers. The default is one and a half times the CPUs. */
  maxThreads?: number;
  /** Milliseconds after which an idle worker beyond `minThreads` ends. The default is 0. */
  idleTimeout?: number;
  /** How many tasks may wait. `auto` is the square of `maxThreads`. */
  maxQueue?: number | 'auto';
  /** How many asynchronous tasks a worker may have under way. The default is 1. */
  concurrentTasksPerWorker?: number;
  /** Has no effect: an idle worker's event loop always runs. */
  atomics?: 'sync' | 'async' | 'disabled';
  /** As for a `Worker`. */
  resourceLimits?: ResourceLimits;
  /** As for a `Worker`. */
  argv?: string[];
  /** As for a `Worker`. */
  execArgv?: string[];
  /** As for a `Worker`. */
  env?: WorkerOptions['env'];
  /** As for a `Worker`. It is cloned when the pool is made. */
  workerData?: Untyped;
  /** A queue that decides the order of waiting tasks. */
  taskQueue?: TaskQueue;
  /** Added to each worker's nice value, on Linux. */
  niceIncrement?: number;
  /** Has no effect: a worker's open files are always closed when it ends. */
  trackUnmanagedFds?: boolean;
  /** Milliseconds that `close` waits for tasks. The default is 30,000. */
  closeTimeout?: number;
  /** Whether to keep `histogram` and `utilization`. The default is true. */
  recordTiming?: boolean;
  /** Has no effect: tasks always wait in order. */
  stricterFIFO?: boolean;
  /** Ignored, with a warning. */
  loadBalancer?: (task: PiscinaTask, workers: Untyped[]) => unknown;
  /** Whether each worker keeps a histogram of its run times. */
  workerHistogram?: boolean;
}

type Passed = 'resourceLimits' | 'argv' | 'execArgv' | 'env' | 'workerData' | 'loadBalancer';

/** A pool's options, with the defaults filled in. */
export type FilledOptions = Required<Omit<Options, Passed>> & Pick<Options, Passed> & { maxQueue: number };

/** An `AbortSignal`, or an emitter of the event `abort`. */
export type Signal =
  | (Pick<AbortSignal, 'addEventListener' | 'removeEventListener'> & { aborted?: boolean; reason?: unknown })
  | Record<'once' | 'off', (event: 'abort', listener: () => void) => unknown>;

/** How one task is run. */
export interface RunOptions {
  /** What is transferred with the argument, and not copied. */
  transferList?: readonly TransferListItem[];
  /** In place of the pool's. */
  filename?: string | null;
  /** In place of the pool's. */
  name?: string | null;
  /** Rejects the task with an `AbortError`, and ends its worker if it has started. */
  signal?: Signal | null;
}

/** How a pool is closed. */
export interface CloseOptions {
  /** Whether tasks that have not started are rejected, with an `AbortError`. */
  force?: boolean;
}

type Rule = readonly [expected: string, isValid: (value: unknown) => boolean];

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;
const atLeast = (least: number): Rule => [`a number, ${least} or more`, (x) => typeof x === 'number' && x >= least];
const TEXT: Rule = ['a string', (x) => x === null || typeof x === 'string'];
const FLAG: Rule = ['true or false', (x) => typeof x === 'boolean'];
/** For the options that the thread pool checks, and those that take any value. */
const UNCHECKED: Rule = ['anything', () => true];

/** Makes a function that warns of unknown options, and throws a `TypeError` for a malformed one, as piscina does. */
function checker<Checked>(owner: string, rules: Record<keyof Checked & string, Rule>): (options: Checked) => void {
  const byName = new Map<string, Rule>(Object.entries(rules));
  const warnOfUnknown = optionChecker<Record<string, unknown>>(
    owner,
    Object.fromEntries([...byName.keys()].map((key) => [key, true])),
  );
  const refuse = (what: string, expected: string, got: unknown) =>
    Object.assign(new TypeError(`${what} of ${owner} must be ${expected}, but got ${inspect(got, { depth: 0 })}.`), {
      code: 'INVALID_ARGUMENT',
    });
  return (options) => {
    if (!isObject(options)) throw refuse('The options', 'an object', options);
    for (const name in options) {
      const [rule, value] = [byName.get(name), options[name]];
      if (!rule) warnOfUnknown(options);
      else if (value !== undefined && !rule[1](value)) throw refuse(`The ${name}`, rule[0], value);
    }
  };
}

const checkOptions = checker<Options>('Piscina', {
  filename: TEXT,
  name: TEXT,
  minThreads: atLeast(0),
  maxThreads: atLeast(1),
  idleTimeout: atLeast(0),
  maxQueue: ["a number, 0 or more, or 'auto'", (x) => x === 'auto' || (typeof x === 'number' && x >= 0)],
  concurrentTasksPerWorker: atLeast(1),
  atomics: ["'sync', 'async' or 'disabled'", (x) => x === null || x === 'sync' || x === 'async' || x === 'disabled'],
  resourceLimits: ['an object', isObject],
  argv: UNCHECKED,
  execArgv: UNCHECKED,
  env: UNCHECKED,
  workerData: UNCHECKED,
  taskQueue: [
    'an object with size, push, shift and remove',
    (x) =>
      isObject(x) &&
      'size' in x &&
      ['push', 'shift', 'remove'].every((key) => typeof Reflect.get(x, key) === 'function'),
  ],
  niceIncrement: process.platform === 'win32' ? UNCHECKED : atLeast(0),
  trackUnmanagedFds: FLAG,
  closeTimeout: atLeast(0),
  recordTiming: UNCHECKED,
  stricterFIFO: FLAG,
  loadBalancer: ['a function', (x) => typeof x === 'function'],
  workerHistogram: FLAG,
});

export const checkRunOptions = checker<RunOptions>("Piscina's run()", {
  transferList: ['an array', Array.isArray],
  filename: TEXT,
  name: TEXT,
  signal: [
    'an AbortSignal or an EventEmitter',
    (x) => x === null || (isObject(x) && ('addEventListener' in x || 'once' in x)),
  ],
});

export const checkCloseOptions = checker<CloseOptions>("Piscina's close()", { force: FLAG });

/** The path for a `filename`, which may be a URL. */
export const pathOf = (filename: string): string => (filename.startsWith('file:') ? fileURLToPath(filename) : filename);

let hasWarnedOfBalancer = false;

/** Checks a pool's options, and fills in piscina's defaults. */
export function fillOptions(options: Options): FilledOptions {
  checkOptions(options);
  const cpus = availableParallelism();
  const minThreads = options.minThreads ?? Math.min(Math.max(cpus >> 1, 1), options.maxThreads ?? Infinity);
  const maxThreads = options.maxThreads ?? Math.max(cpus * 1.5, minThreads);
  if (minThreads > maxThreads) {
    const message = `The minThreads of Piscina, ${minThreads}, must be no more than its maxThreads, ${maxThreads}.`;
    throw Object.assign(new RangeError(message), { code: 'INVALID_ARGUMENT' });
  }
  if (options.loadBalancer && !hasWarnedOfBalancer) {
    hasWarnedOfBalancer = true;
    const message = '@heddle/piscina ignores the option "loadBalancer". Any worker may get any task.';
    process.emitWarning(message, { code: 'HEDDLE_UNKNOWN_OPTION' });
  }
  return {
    ...options,
    filename: options.filename ? pathOf(options.filename) : null,
    name: options.name ?? 'default',
    minThreads,
    maxThreads,
    idleTimeout: options.idleTimeout ?? 0,
    maxQueue: options.maxQueue === 'auto' ? maxThreads ** 2 : (options.maxQueue ?? Infinity),
    concurrentTasksPerWorker: options.concurrentTasksPerWorker ?? 1,
    atomics: options.atomics ?? 'sync',
    taskQueue: options.taskQueue ?? new FixedQueue(),
    niceIncrement: options.niceIncrement ?? 0,
    trackUnmanagedFds: options.trackUnmanagedFds ?? true,
    closeTimeout: options.closeTimeout ?? 30_000,
    recordTiming: options.recordTiming ?? true,
    stricterFIFO: options.stricterFIFO ?? false,
    workerHistogram: options.workerHistogram ?? false,
  };
}
