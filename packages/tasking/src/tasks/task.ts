import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { HeddleError } from '@heddle/types';
import { invalid } from '../errors.js';

/** Any function, as this package calls it. */
export type Callable = (...args: unknown[]) => unknown;

/** What another thread needs in order to call a task. */
export interface TaskSource {
  readonly module: string;
  readonly name: string;
  readonly bound: readonly unknown[];
}

declare const signature: unique symbol;

/** A module's export that any thread can call. A handle belongs to no pool. */
export interface Task<Args extends unknown[] = unknown[], Result = unknown> {
  /** The URL of the module. */
  readonly module: string;
  /** The name of the export. */
  readonly name: string;
  /**
   * A task with its leading arguments fixed. They are cloned once for each worker, replacements included, and let go
   * when the new handle is collected.
   */
  bind<Leading extends unknown[], Rest extends unknown[]>(
    this: Task<[...Leading, ...Rest], Result>,
    ...leading: Leading
  ): Task<Rest, Result>;
  /** Carries the types only. */
  readonly [signature]?: (...args: Args) => Result;
}

/** The handles of a module's exported functions. */
export type Tasks<Module> = {
  readonly [
    Name in keyof Module as Module[Name] extends (...args: never) => unknown ? Name : never
  ]: Module[Name] extends (...args: infer Args) => infer Result ? Task<Args, Awaited<Result>> : never;
};

/** The one implementation of {@link Task}. */
export class TaskHandle implements TaskSource {
  readonly module: string;
  readonly name: string;
  readonly bound: readonly unknown[];
  /** The export, once this thread has it. */
  fn: Callable | undefined;

  constructor({ module, name, bound }: TaskSource, fn?: Callable) {
    this.module = module;
    this.name = name;
    this.bound = bound;
    this.fn = fn;
  }

  bind(...leading: unknown[]): TaskHandle {
    return new TaskHandle({ module: this.module, name: this.name, bound: [...this.bound, ...leading] }, this.fn);
  }

  source(): TaskSource {
    return { module: this.module, name: this.name, bound: this.bound };
  }

  /** Imports the export into this thread. */
  async load(): Promise<Callable> {
    if (this.fn) return this.fn;
    const exports = await importModule(this.module);
    const found = exports[this.name];
    if (typeof found === 'function') return (this.fn = found as Callable);
    const names = functionNames(exports).join(', ') || 'none';
    throw new HeddleError('NOT_FOUND', `${this.module} exports no function "${this.name}". It exports: ${names}.`);
  }
}

/**
 * Makes a handle for the export `name` of `module`, without importing anything.
 *
 * @param module A URL, such as `import.meta.url`, or an absolute path.
 * @param fn The export itself, if this thread has imported it. It gives the handle its types, and `loopSync` needs it.
 */
export function task<Args extends unknown[] = unknown[], Result = unknown>(
  module: string | URL,
  name: string,
  fn?: (...args: Args) => Result,
): Task<Args, Awaited<Result>> {
  if (typeof name !== 'string') throw invalid("A task's name", 'the name of an export', name);
  if (fn !== undefined && typeof fn !== 'function') throw invalid(`The export "${name}"`, 'a function', fn);
  const handle = new TaskHandle({ module: moduleUrl(module), name, bound: [] }, fn as Callable | undefined);
  return handle as unknown as Task<Args, Awaited<Result>>;
}

/**
 * Gives a handle for any export of `module`, without importing anything, so the module runs only in workers. A name that
 * it does not export fails when it is run, with `NOT_FOUND`.
 *
 * @param module A URL or an absolute path.
 * @example
 * const work = tasks<Work>(new URL('./work.js', import.meta.url));
 */
export function tasks<Module = Record<string, (...args: unknown[]) => unknown>>(module: string | URL): Tasks<Module> {
  const url = moduleUrl(module);
  const handles: Record<string, unknown> = Object.create(null);
  return new Proxy(handles, {
    get: (_, name) => (typeof name === 'string' ? (handles[name] ??= task(url, name)) : undefined),
  }) as Tasks<Module>;
}

const ONLY_IN_WORKERS =
  'pool.load() imports a module on the calling thread too. If this one can run only in a worker, for example because ' +
  'it reads workerData, use tasks(url), which imports nothing.';

/** Imports a module and makes a handle for each function that it exports. */
export async function loadTasks<Module>(module: string | URL): Promise<Tasks<Module>> {
  const url = moduleUrl(module);
  const exports = await importModule(url, ONLY_IN_WORKERS);
  const entries = functionNames(exports).map((name) => [name, task(url, name, exports[name] as Callable)]);
  return Object.freeze(Object.fromEntries(entries)) as Tasks<Module>;
}

/** Checks a task and its arguments as a user passed them. */
export function checkCall(value: unknown, args: unknown, what = 'A task'): TaskHandle {
  // Not `instanceof`: a task module may have imported another copy of this package.
  if (typeof (value as Partial<TaskHandle> | undefined)?.source !== 'function') {
    throw invalid(what, 'a handle from pool.load() or task(), because functions cannot cross threads', value);
  }
  const handle = value as TaskHandle;
  if (!Array.isArray(args)) throw invalid(`The arguments of "${handle.name}"`, 'an array', args);
  return handle;
}

function moduleUrl(module: string | URL): string {
  if (module instanceof URL) return module.href;
  if (typeof module === 'string') {
    if (isAbsolute(module)) return pathToFileURL(module).href;
    if (URL.canParse(module)) return module;
  }
  throw invalid('A task module', "a URL or an absolute path, such as import.meta.resolve('./work.js')", module);
}

function functionNames(exports: Record<string, unknown>): string[] {
  return Object.keys(exports).filter((name) => typeof exports[name] === 'function');
}

/** Node gives a CommonJS module's exports as `default`, and by name only those that it can find in the text. */
function withCommonJsExports(namespace: Record<string, unknown>): Record<string, unknown> {
  const exports = namespace.default as Record<string, unknown> | null | undefined;
  if (exports === null || (typeof exports !== 'object' && typeof exports !== 'function')) return namespace;
  return exports.__esModule ? { ...namespace, ...exports } : { ...exports, ...namespace };
}

const NO_TYPESCRIPT_LOADER =
  'That file is TypeScript, and this thread has no loader for it. Start Node with `--import tsx` (and keep that in ' +
  "the pool's execArgv, if you set it), use Node 22.18 or later, which strips types, or give the compiled .js file.";

/** @param adviceIfThrows Added to the message if the module was found and parsed, and then threw. */
async function importModule(url: string, adviceIfThrows?: string): Promise<Record<string, unknown>> {
  try {
    return withCommonJsExports((await import(url)) as Record<string, unknown>);
  } catch (cause) {
    const code = (cause as { code?: unknown } | undefined)?.code;
    const reported = cause instanceof Error ? cause.message : String(cause);
    // Node's message names the file at fault, which may be one that the task module imports.
    const needsLoader = code === 'ERR_UNKNOWN_FILE_EXTENSION' && /"\.[cm]?tsx?"/.test(reported);
    const threw =
      !/^ERR_(MODULE_NOT_FOUND|UNKNOWN_FILE_EXTENSION)$/.test(String(code)) && !(cause instanceof SyntaxError);
    const advice = needsLoader ? NO_TYPESCRIPT_LOADER : threw && adviceIfThrows;
    const message = `Could not load ${url}: ${advice ? `${reported.replace(/\.$/, '')}. ${advice}` : reported}`;
    throw new HeddleError(code === 'ERR_MODULE_NOT_FOUND' ? 'NOT_FOUND' : 'INVALID_ARGUMENT', message, { cause });
  }
}
