import { type ResourceLimits, SHARE_ENV, type Worker } from 'node:worker_threads';
import { type HeddleError, optionChecker } from '@heddle/types';
import { invalid, uncloneable } from './errors.js';
import { chooseSize, MAX_WORKERS, VALID_SIZE } from './size.js';
import { checkCall, type Task, type TaskSource } from './tasks/task.js';

/** How a pool is made. */
export interface ThreadPoolOptions {
  /** How many workers. The default is `HEDDLE_THREAD_POOL_SIZE`, else the CPUs that this process may use. */
  size?: number;
  /**
   * The fewest workers of an elastic pool. This, `maxWorkers` or `idleTimeout` makes a pool elastic: it starts a worker
   * when a task or a loop finds none free, and ends those that stay idle. The default is 0.
   */
  minWorkers?: number;
  /** The most workers of an elastic pool, which is its `size`. The default is that of `size`, or `minWorkers` if more. */
  maxWorkers?: number;
  /** Milliseconds after which an elastic pool ends an idle worker. The default is 10,000, and `Infinity` is never. */
  idleTimeout?: number;
  /** A worker that has started this many tasks finishes them, ends in good order, and is replaced. */
  recycleAfterTasks?: number;
  /**
   * A worker is replaced in the same way if, after a task, its heap and its buffers hold more megabytes than this.
   * Garbage that has not been collected yet counts.
   */
  recycleAboveMb?: number;
  /**
   * Called with each worker's thread as it starts, replacements included, for example to hear its `message` events. The
   * first calls come before the pool's constructor returns.
   */
  onWorkerStart?: (thread: Worker) => void;
  /**
   * Called when a worker dies and no task rejects for it, as after an uncaught error in a timer. The error's `cause` is
   * what the worker threw. Without this, the error is a process warning.
   */
  onWorkerError?: (error: HeddleError) => void;
  /** Workers are called `name.0`, `name.1` and so on. The default is `heddle`. */
  name?: string;
  /**
   * `background` is for work that should not disturb the program: by default half the CPUs, from 1 to 4, at a lower
   * priority on Linux, and left out of activity recordings.
   */
  preset?: 'background';
  /**
   * How many tasks may wait beyond those that the workers can run at once. Past that, `run` rejects with
   * `RESOURCE_EXHAUSTED`. Tasks that tasks submit count, but are never refused. The default is no limit.
   */
  maxQueue?: number;
  /** How many asynchronous tasks a worker may have under way at once. The default is 1. */
  tasksPerWorker?: number;
  /**
   * Runs once in each worker, replacements included, before any task or loop. If it throws, the worker ends, and tasks
   * that no other worker can run reject with `FAILED_PRECONDITION`. Give it arguments with `bind`.
   */
  initializer?: Task<[]>;
  /** Runs once in each worker that ends in good order. `close` throws its error. */
  finalizer?: Task<[]>;
  /** What `workerData` of `node:worker_threads` is in task modules. It is cloned when the pool is made. */
  workerData?: unknown;
  /** Each worker's `process.env`, as for a `Worker`. */
  env?: NodeJS.Dict<string> | typeof SHARE_ENV;
  /** Added to each worker's `process.argv`. */
  argv?: readonly unknown[];
  /** Node's options for each worker, in place of this thread's. */
  execArgv?: readonly string[];
  /** Heap and stack limits for each worker. */
  resourceLimits?: ResourceLimits;
}

/** What each worker is told of its pool's options. */
export interface WorkerSettings {
  readonly name: string;
  readonly cpus: number;
  readonly isDefault: boolean;
  readonly background: boolean;
  readonly tasksPerWorker: number;
  readonly initializer: TaskSource | undefined;
  readonly finalizer: TaskSource | undefined;
  readonly isElastic: boolean;
  readonly recycleAfterTasks: number;
  readonly recycleAboveMb: number;
}

/** A pool's options, checked and copied, so that a replacement starts as the first workers did. */
export interface PoolSettings {
  readonly worker: WorkerSettings;
  readonly size: number;
  /** `Infinity` for a pool that is not elastic, which keeps all its workers. */
  readonly minWorkers: number;
  readonly idleTimeout: number;
  readonly maxQueue: number;
  readonly onWorkerStart: ThreadPoolOptions['onWorkerStart'];
  readonly onWorkerError: ThreadPoolOptions['onWorkerError'];
  readonly thread: {
    readonly workerData: unknown;
    readonly env: ThreadPoolOptions['env'];
    readonly argv: string[] | undefined;
    readonly execArgv: string[] | undefined;
    readonly resourceLimits: ResourceLimits | undefined;
  };
}

const IDLE_TIMEOUT_MS = 10_000;

/** Warns of the options that a pool does not have. */
export const checkPoolOptionNames = optionChecker<ThreadPoolOptions>('ThreadPool', {
  size: true,
  minWorkers: true,
  maxWorkers: true,
  idleTimeout: true,
  recycleAfterTasks: true,
  recycleAboveMb: true,
  onWorkerStart: true,
  onWorkerError: true,
  name: true,
  preset: true,
  maxQueue: true,
  tasksPerWorker: true,
  initializer: true,
  finalizer: true,
  workerData: true,
  env: true,
  argv: true,
  execArgv: true,
  resourceLimits: true,
});

const checkLimitNames = optionChecker<ResourceLimits>("A pool's resourceLimits", {
  maxYoungGenerationSizeMb: true,
  maxOldGenerationSizeMb: true,
  codeRangeSizeMb: true,
  stackSizeMb: true,
});

/** Checks a pool's options, and fills in the defaults. */
export function poolSettings(options: ThreadPoolOptions, cpus: number, isDefault: boolean): PoolSettings {
  if (!isObject(options)) throw invalid("A pool's options", 'an object, such as { size: 4 }', options);
  const { name = 'heddle', preset, maxQueue = Infinity, tasksPerWorker = 1 } = options;
  const { env, argv, execArgv, resourceLimits, onWorkerStart, onWorkerError } = options;
  const { minWorkers = 0, maxWorkers, idleTimeout = IDLE_TIMEOUT_MS } = options;
  const { recycleAfterTasks = Infinity, recycleAboveMb = Infinity } = options;
  checkPoolOptionNames(options);
  checkLimitNames(resourceLimits);
  const check = (key: keyof ThreadPoolOptions, valid: boolean, expected: string) => {
    if (!valid && options[key] !== undefined) throw invalid(`A pool's ${key}`, expected, options[key]);
  };
  check('name', typeof name === 'string', 'a string');
  check('preset', preset === 'background', "'background'");
  check('maxQueue', isWhole(maxQueue, 0, Infinity), 'a whole number, 0 or more');
  check('tasksPerWorker', Number.isSafeInteger(tasksPerWorker) && tasksPerWorker >= 1, 'a whole number, 1 or more');
  check('env', env === SHARE_ENV || isObject(env), 'an object or SHARE_ENV');
  check('argv', Array.isArray(argv), 'an array');
  check(
    'execArgv',
    Array.isArray(execArgv) && execArgv.every((flag) => typeof flag === 'string'),
    'strings in an array',
  );
  check('resourceLimits', isObject(resourceLimits), 'an object');
  check('minWorkers', isWhole(minWorkers, 0, MAX_WORKERS), VALID_SIZE);
  check('maxWorkers', isWhole(maxWorkers, 0, MAX_WORKERS), VALID_SIZE);
  check('maxWorkers', options.size === undefined, 'left out where size is given, which means the same');
  check('idleTimeout', typeof idleTimeout === 'number' && idleTimeout >= 0, 'milliseconds, 0 or more');
  check('recycleAfterTasks', isWhole(recycleAfterTasks, 1, Infinity), 'a whole number, 1 or more');
  check('recycleAboveMb', typeof recycleAboveMb === 'number' && recycleAboveMb > 0, 'megabytes, more than 0');
  check('onWorkerStart', typeof onWorkerStart === 'function', 'a function');
  check('onWorkerError', typeof onWorkerError === 'function', 'a function');
  const background = preset === 'background';
  const givenSize = maxWorkers ?? options.size;
  const size = chooseSize(givenSize, cpus, background);
  check('minWorkers', givenSize === undefined || minWorkers <= size, `no more than its most workers, ${size}`);
  const isElastic = (options.minWorkers ?? maxWorkers ?? options.idleTimeout) !== undefined;
  const hook = (key: 'initializer' | 'finalizer') =>
    options[key] === undefined ? undefined : clone(key, checkCall(options[key], [], `A pool's ${key}`).source());
  return {
    worker: {
      name,
      cpus,
      isDefault,
      background,
      tasksPerWorker,
      initializer: hook('initializer'),
      finalizer: hook('finalizer'),
      isElastic,
      recycleAfterTasks,
      recycleAboveMb,
    },
    size: Math.max(size, minWorkers),
    minWorkers: isElastic ? minWorkers : Infinity,
    idleTimeout,
    maxQueue,
    onWorkerStart,
    onWorkerError,
    thread: {
      workerData: clone('workerData', options.workerData),
      env: typeof env === 'object' ? { ...env } : env,
      argv: argv?.map(String),
      execArgv: execArgv?.slice(),
      resourceLimits: resourceLimits && { ...resourceLimits },
    },
  };
}

/** `Infinity` passes where it is `most`. */
function isWhole(value: unknown, least: number, most: number): boolean {
  return typeof value === 'number' && Math.floor(value) === value && value >= least && value <= most;
}

function isObject(value: unknown): boolean {
  return typeof value === 'object' && value !== null;
}

function clone<Value>(key: string, value: Value): Value {
  try {
    return value === undefined ? value : structuredClone(value);
  } catch (cause) {
    throw uncloneable(`A pool's ${key}`, cause);
  }
}
