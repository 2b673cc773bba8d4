/* What runs in a pool's workers: it finds handlers as piscina does, calls them, and records their times. */
import { createRequire } from 'node:module';
import { getPriority, setPriority } from 'node:os';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { types } from 'node:util';
import { parentPort } from 'node:worker_threads';
import { move } from '@heddle/tasking';
import { isMoved, transferListOf, valueSymbol } from '../move.js';
import { type Failure, IN_WORKER, sharedNow, type WorkerSetup } from '../protocol.js';

type Handler = (value: unknown) => unknown;
type Exports = Record<string, unknown>;

/** The highest nice value that Linux has. */
const MAX_NICE = 19;

/** Loaded handlers, by module and then by name. */
const handlers = new Map<string, Map<string, Handler>>();
let setup: WorkerSetup;

/** The pool's initializer. */
export async function initialize(): Promise<void> {
  Reflect.set(globalThis, IN_WORKER, true);
  setup = await new Promise((done) => parentPort?.once('message', done));
  // On other systems a priority belongs to the whole process.
  if (setup.niceIncrement > 0 && process.platform === 'linux') {
    setPriority(Math.min(getPriority() + Math.round(setup.niceIncrement), MAX_NICE));
  }
  if (setup.filename !== null) await load(setup.filename, setup.name);
}

/** The pool's one task. It stays synchronous for a synchronous handler, so that a worker can run many in a row. */
export function call(filename: string, name: string, submittedAt: number, value: unknown): unknown {
  if (Atomics.load(setup.dropping, 0) === 1) throw [] satisfies Failure;
  const startedAt = setup.timing || setup.ownRunTime ? sharedNow() : 0;
  setup.timing?.waitTime.record(micros(startedAt - submittedAt));
  setup.usage[0]++;
  let result: unknown;
  try {
    const handler = handlers.get(filename)?.get(name);
    result = handler ? handler(value) : loadAndCall(filename, name, value);
  } catch (error) {
    return finish(startedAt, false, error);
  }
  if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return finish(startedAt, true, result);
  return Promise.resolve(result).then(
    (resolved) => finish(startedAt, true, resolved),
    (error: unknown) => finish(startedAt, false, error),
  );
}

const micros = (ms: number) => Math.max(1, Math.trunc(ms * 1000));

function finish(startedAt: number, ok: boolean, outcome: unknown): unknown {
  setup.usage[0]--;
  if (startedAt !== 0) {
    const time = micros(sharedNow() - startedAt);
    setup.timing?.runTime.record(time);
    setup.ownRunTime?.record(time);
  }
  const { stdout, stderr } = process;
  if (stdout.writableLength + stderr.writableLength === 0) return deliver(ok, outcome);
  // The caller may destroy the pool as soon as it has the result, which would lose what the task has printed.
  const printed = [stdout, stderr].map((stream) => new Promise((done) => stream.write('', done)));
  return Promise.all(printed).then(() => deliver(ok, outcome));
}

function deliver(ok: boolean, outcome: unknown): unknown {
  if (!ok) throw [outcome] satisfies Failure;
  return isMoved(outcome) ? move(outcome[valueSymbol], transferListOf(outcome)) : outcome;
}

async function loadAndCall(filename: string, name: string, value: unknown): Promise<unknown> {
  const handler = await load(filename, name);
  if (!handler) throw Object.assign(new Error(`No handler function exported from ${filename}`), { code: 'NOT_FOUND' });
  return handler(value);
}

/** An export may be a promise of the handler. `require` comes first, because it finds files without their extension. */
async function load(filename: string, name: string): Promise<Handler | undefined> {
  let found: unknown;
  try {
    const exports = createRequire(resolve('index.js'))(filename) as Exports;
    const isEsModule = types.isModuleNamespaceObject(exports) || exports.__esModule;
    found = await (name === 'default' && !isEsModule ? exports : exports[name]);
  } catch {
    // If the module is at fault, and not `require`, importing it throws the error again.
  }
  const url = pathToFileURL(filename).href;
  if (typeof found !== 'function') found = await ((await import(url)) as Exports)[name];
  if (typeof found !== 'function') return undefined;
  handlers.set(filename, (handlers.get(filename) ?? new Map()).set(name, found));
  return found as Handler;
}
