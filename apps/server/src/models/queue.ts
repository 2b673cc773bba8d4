// The requests that wait for one model. A few runs go on at once, and with batching each may serve several requests.
import { currentCorrelationId } from '@heddle/hip-callbacks';
import { invalid } from '../errors.js';
import type { Batching } from '../options.js';
import type { NamedTensor } from '../protocol/tensors.js';
import { canJoin, join, rowsOf } from './batch.js';

/** One run of a model. */
export interface Run {
  readonly inputs: readonly NamedTensor[];
  readonly outputs: readonly string[];
  readonly signal: AbortSignal;
  /** How long each of its requests has waited. */
  readonly waitsMs: readonly number[];
  /** The traced call of its first request. */
  readonly causeId: number;
}

interface Job extends Omit<Run, 'waitsMs'> {
  readonly rows: number;
  readonly queuedAt: number;
  resolve(outputs: NamedTensor[]): void;
  reject(error: unknown): void;
}

/** A signal that aborts once all of the jobs' have. */
function whenAllAbort(jobs: readonly Job[]): AbortSignal {
  const controller = new AbortController();
  const check = (): void => void (jobs.every(({ signal }) => signal.aborted) && controller.abort());
  for (const { signal } of jobs) signal.addEventListener('abort', check, { once: true });
  return controller.signal;
}

export class Queue {
  readonly #waiting = new Set<Job>();
  readonly #run: (run: Run) => Promise<NamedTensor[]>;
  #batching: Batching | undefined;
  #freeSlots: number;
  #timer: NodeJS.Timeout | undefined;

  /** @param slots How many runs may go on at once. */
  constructor(run: (run: Run) => Promise<NamedTensor[]>, slots: number, batching: Batching | undefined) {
    this.#run = run;
    this.#freeSlots = slots;
    this.#batching = batching;
  }

  get length(): number {
    return this.#waiting.size;
  }

  /** Gives the named outputs, in that order. */
  submit(inputs: readonly NamedTensor[], outputs: readonly string[], signal: AbortSignal): Promise<NamedTensor[]> {
    signal.throwIfAborted();
    const rows = this.#countRows(inputs);
    return new Promise((resolve, reject) => {
      const causeId = currentCorrelationId();
      const job = { inputs, outputs, signal, causeId, rows, queuedAt: performance.now(), resolve, reject };
      signal.addEventListener('abort', () => this.#waiting.delete(job) && reject(signal.reason), { once: true });
      this.#waiting.add(job);
      this.#dispatch();
    });
  }

  /** From now on no request waits for others to join it, since a server that has stopped listening gets none. */
  stopWaiting(): void {
    this.#batching &&= { ...this.#batching, maxDelayMs: 0 };
    this.#dispatch();
  }

  #countRows(inputs: readonly NamedTensor[]): number {
    if (!this.#batching) return 1;
    const { maxBatchSize } = this.#batching;
    const [rows] = inputs[0].shape;
    if (inputs.some(({ shape }) => shape[0] !== rows)) invalid('The first size of every input must be the batch size.');
    return rows <= maxBatchSize ? rows : invalid(`The batch of ${rows} is past this model's limit of ${maxBatchSize}.`);
  }

  #dispatch(): void {
    clearTimeout(this.#timer);
    while (this.#freeSlots > 0 && this.#waiting.size > 0) {
      const jobs = this.#nextBatch();
      if (!jobs) return;
      for (const job of jobs) this.#waiting.delete(job);
      this.#freeSlots--;
      void this.#serve(jobs).then(() => {
        this.#freeSlots++;
        this.#dispatch();
      });
    }
  }

  /** The oldest batch that is full or has waited long enough. If there is none, it sets a timer for the oldest request. */
  #nextBatch(): Job[] | undefined {
    const [oldest] = this.#waiting;
    if (!this.#batching) return [oldest];
    const { maxBatchSize, maxDelayMs = 0 } = this.#batching;
    const remainingMs = oldest.queuedAt + maxDelayMs - performance.now();
    const unplaced = new Set(this.#waiting);
    for (const first of unplaced) {
      const alike = [...unplaced].filter((job) => canJoin(first.inputs, job.inputs));
      let rows = 0;
      const batch = alike.filter((job) => (rows += job.rows) <= maxBatchSize);
      if (remainingMs <= 0 || rows >= maxBatchSize) return batch;
      for (const job of alike) unplaced.delete(job);
    }
    this.#timer = setTimeout(() => this.#dispatch(), remainingMs).unref();
    return undefined;
  }

  /** Resolves or rejects every job. A batch that fails is run again one by one, so that only a bad request fails. */
  async #serve(jobs: readonly Job[]): Promise<void> {
    const now = performance.now();
    if (jobs.length > 1 && (await this.#runTogether(jobs, now).catch(() => false))) return;
    for (const job of jobs) await this.#run({ ...job, waitsMs: [now - job.queuedAt] }).then(job.resolve, job.reject);
  }

  /** Returns whether the results could be shared out. */
  async #runTogether(jobs: readonly Job[], now: number): Promise<boolean> {
    const inputs = jobs[0].inputs.map((_, i) => join(jobs.map((job) => job.inputs[i])));
    const outputs = [...new Set(jobs.flatMap((job) => job.outputs))];
    const waitsMs = jobs.map(({ queuedAt }) => now - queuedAt);
    const results = await this.#run({ inputs, outputs, waitsMs, signal: whenAllAbort(jobs), causeId: jobs[0].causeId });
    if (results.some(({ shape }) => shape[0] !== inputs[0].shape[0])) return false;
    let start = 0;
    for (const job of jobs) {
      job.resolve(job.outputs.map((name) => rowsOf(results[outputs.indexOf(name)], start, job.rows)));
      start += job.rows;
    }
    return true;
  }
}
