import type { InferenceSession } from '@heddle/onnx';
import { optionChecker } from '@heddle/types';
import { invalid, quote } from './errors.js';

/** Lets requests share a run. They are joined along the first axis of every input, if their other sizes are equal. */
export interface Batching {
  /** The most rows in one run. A request with more is refused. */
  readonly maxBatchSize: number;
  /** How long a request may wait for others although it could run. 0 by default, so only a queue makes batches. */
  readonly maxDelayMs?: number;
}

/** One version of a model. */
export interface ModelSource {
  /** Its name in URLs. */
  readonly name: string;
  /** A whole number, 1 by default. A request that names no version gets the highest. */
  readonly version?: number;
  /** The `.onnx` file. */
  readonly path: string;
  /** Without it, each request has a run of its own. */
  readonly batching?: Batching;
}

/** What the server refuses. */
export interface Limits {
  /** The size of a request's body, also once it is decompressed. 64 MiB by default. More gets 413. */
  readonly maxBodyBytes?: number;
  /** The elements of one input. 16,777,216 by default. More gets 413. */
  readonly maxElements?: number;
  /** The requests that are being read, queued, run or answered. 256 by default. More gets 503. */
  readonly maxRequests?: number;
  /** The bodies of those requests together. Four times `maxBodyBytes` by default. More gets 503. */
  readonly maxQueueBytes?: number;
}

/** Answers a POST with a value for JSON. A `HeddleError` that it throws sets the status, as `INVALID_ARGUMENT` gives 400. */
export type Endpoint = (body: Uint8Array, signal: AbortSignal) => unknown;

/** What to serve, and how. */
export interface ServerOptions extends Limits {
  /** The models. `readRepository` lists those of a folder. */
  readonly models?: readonly ModelSource[];
  /** Routes of your own, by path, under the same limits, metrics and draining as inference. */
  readonly endpoints?: Readonly<Record<string, Endpoint>>;
  /** `127.0.0.1` by default, so that only this machine can connect. */
  readonly host?: string;
  /** 8000 by default. 0 takes any free port. */
  readonly port?: number;
  /** The options of every model's session. */
  readonly session?: InferenceSession.SessionOptions;
  /** Whether `GET /debug/profile` exists. Off by default. */
  readonly profiling?: boolean;
  /** The `@heddle/hip-callbacks` domains whose calls `/metrics` adds up, such as `xnn-fusion` for kernels. None by default. */
  readonly meteredDomains?: readonly string[];
  /** How long `close()` goes on taking requests while it reports not ready, for a load balancer to notice. 0 by default. */
  readonly drainDelayMs?: number;
  /** How long `close()` then waits for open requests before it drops them. 25,000 by default. */
  readonly drainTimeoutMs?: number;
}

export type Settings = Required<ServerOptions>;

/** A timer cannot wait longer. */
const LONGEST_MS = 2 ** 31 - 1;

const checkOptions = optionChecker<ServerOptions>('serve()', {
  models: true,
  endpoints: true,
  host: true,
  port: true,
  session: true,
  profiling: true,
  meteredDomains: true,
  drainDelayMs: true,
  drainTimeoutMs: true,
  maxBodyBytes: true,
  maxElements: true,
  maxRequests: true,
  maxQueueBytes: true,
});
const checkModel = optionChecker<ModelSource>('A model', { name: true, version: true, path: true, batching: true });
const checkBatching = optionChecker<Batching>('batching', { maxBatchSize: true, maxDelayMs: true });

const wholeNumber = (name: string, value: number, least: number, most = Number.MAX_SAFE_INTEGER): number =>
  Number.isInteger(value) && value >= least && value <= most
    ? value
    : invalid(`${name} must be a whole number from ${least} to ${most}, not ${quote(value)}.`);

const duration = (name: string, value: number): number =>
  typeof value === 'number' && value >= 0 && value <= LONGEST_MS
    ? value
    : invalid(`${name} must be a time from 0 to ${LONGEST_MS} ms, not ${quote(value)}.`);

function checkModels(models: readonly ModelSource[]): void {
  if (!Array.isArray(models)) invalid('models must be an array of { name, path }.');
  const seen = new Set<string>();
  for (const model of models as readonly ModelSource[]) {
    checkModel(model);
    const { name, version = 1, path, batching } = model ?? {};
    // Clients and proxies rewrite a URL with such a part, so the model could not be reached.
    if (typeof name !== 'string' || /^\.{0,2}$|[/\p{Cc}]/u.test(name) || name.length > 255) {
      invalid(`${quote(name)} cannot name a model. Use up to 255 characters, with no slash.`);
    }
    if (typeof path !== 'string' || path === '') invalid(`The model ${quote(name)} needs the path of its file.`);
    const key = `${name}/${wholeNumber('version', version, 0)}`;
    if (seen.has(key))
      invalid(`Version ${version} of the model ${quote(name)} is given twice. Give each model its own name.`);
    seen.add(key);
    if (batching === undefined) continue;
    checkBatching(batching);
    wholeNumber('maxBatchSize', batching?.maxBatchSize, 1);
    duration('maxDelayMs', batching.maxDelayMs ?? 0);
  }
}

export function readOptions(options: ServerOptions = {}): Settings {
  checkOptions(options);
  const { models = [], endpoints = {}, host = '127.0.0.1' } = options;
  checkModels(models);
  for (const [path, endpoint] of Object.entries(endpoints)) {
    if (!path.startsWith('/') || typeof endpoint !== 'function') {
      invalid(`The endpoint ${quote(path)} must be a function, under a path that starts with a slash.`);
    }
    if (path.includes('*')) invalid(`The endpoint ${quote(path)} has a wildcard. Only whole paths are matched.`);
  }
  if (models.length + Object.keys(endpoints).length === 0) invalid('There is nothing to serve. Give a model.');
  // Node.js would take an empty host to mean every interface.
  if (typeof host !== 'string' || host === '') invalid(`host must be an address or a name, not ${quote(host)}.`);
  const maxBodyBytes = wholeNumber('maxBodyBytes', options.maxBodyBytes ?? 64 * 2 ** 20, 1, 2 ** 31 - 1);
  return {
    models,
    endpoints,
    host,
    port: wholeNumber('port', options.port ?? 8000, 0, 65535),
    session: options.session ?? {},
    profiling: options.profiling === true,
    meteredDomains: options.meteredDomains ?? [],
    drainDelayMs: duration('drainDelayMs', options.drainDelayMs ?? 0),
    drainTimeoutMs: duration('drainTimeoutMs', options.drainTimeoutMs ?? 25_000),
    maxBodyBytes,
    maxElements: wholeNumber('maxElements', options.maxElements ?? 2 ** 24, 1),
    maxRequests: wholeNumber('maxRequests', options.maxRequests ?? 256, 1),
    maxQueueBytes: wholeNumber('maxQueueBytes', options.maxQueueBytes ?? 4 * maxBodyBytes, maxBodyBytes),
  };
}
