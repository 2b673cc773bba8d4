import { type ResourceLimits, SHARE_ENV } from 'node:worker_threads';
import { invalid, uncloneable } from './errors.js';
import { checkCall, type Task, type TaskSource } from './tasks/task.js';

/** How a pool is made. */
export interface ThreadPoolOptions {
  /** How many workers. The default is `HEDDLE_THREAD_POOL_SIZE`, else the CPUs that this process may use. */
  size?: number;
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
  /** Runs once in each worker that a close or a resize ends in good order. `close` throws its error. */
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
  readonly workerData: unknown;
}

/** A pool's options, checked and copied, so that a replacement starts as the first workers did. */
export interface PoolSettings {
  readonly worker: WorkerSettings;
  readonly maxQueue: number;
  readonly thread: {
    readonly env: ThreadPoolOptions['env'];
    readonly argv: string[] | undefined;
    readonly execArgv: string[] | undefined;
    readonly resourceLimits: ResourceLimits | undefined;
  };
}

/** Checks every option but the size. */
export function poolSettings(options: ThreadPoolOptions, cpus: number, isDefault: boolean): PoolSettings {
  if (!isObject(options)) throw invalid("A pool's options", 'an object, such as { size: 4 }', options);
  const { name = 'heddle', preset, maxQueue = Infinity, tasksPerWorker = 1 } = options;
  const { env, argv, execArgv, resourceLimits } = options;
  const check = (key: keyof ThreadPoolOptions, valid: boolean, expected: string) => {
    if (!valid && options[key] !== undefined) throw invalid(`A pool's ${key}`, expected, options[key]);
  };
  check('name', typeof name === 'string', 'a string');
  check('preset', preset === 'background', "'background'");
  check(
    'maxQueue',
    maxQueue === Infinity || (Number.isInteger(maxQueue) && maxQueue >= 0),
    'a whole number, 0 or more',
  );
  check('tasksPerWorker', Number.isSafeInteger(tasksPerWorker) && tasksPerWorker >= 1, 'a whole number, 1 or more');
  check('env', env === SHARE_ENV || isObject(env), 'an object or SHARE_ENV');
  check('argv', Array.isArray(argv), 'an array');
  check(
    'execArgv',
    Array.isArray(execArgv) && execArgv.every((flag) => typeof flag === 'string'),
    'strings in an array',
  );
  check('resourceLimits', isObject(resourceLimits), 'an object');
  const hook = (key: 'initializer' | 'finalizer') =>
    options[key] === undefined ? undefined : clone(key, checkCall(options[key], [], `A pool's ${key}`).source());
  return {
    worker: {
      name,
      cpus,
      isDefault,
      background: preset === 'background',
      tasksPerWorker,
      initializer: hook('initializer'),
      finalizer: hook('finalizer'),
      workerData: clone('workerData', options.workerData),
    },
    maxQueue,
    thread: {
      env: typeof env === 'object' ? { ...env } : env,
      argv: argv?.map(String),
      execArgv: execArgv?.slice(),
      resourceLimits: resourceLimits && { ...resourceLimits },
    },
  };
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
