import { isTurnOver, Line, runColdCode, takeTurn } from '@heddle/types';
import { abortError } from './run.js';

/**
 * Long work on the calling thread, such as a compile, whose results are cached. The work is a generator, so it can be
 * run at once or in time slices. One job runs at a time. A caller whose result is missing advances the current job,
 * whoever started it, and then starts its own. So when a caller is aborted, the next one finishes its job.
 */
export class TimeSlicedWork<Request, Result> {
  readonly #name: string;
  readonly #find: (request: Request) => Result | undefined;
  readonly #start: (request: Request) => Generator<void, void>;
  #job: { readonly request: Request; readonly pieces: Generator<void, void> } | undefined;
  /** The queue of asynchronous callers behind the one that is working. It is `undefined` when none is working. */
  #waiting: Line | undefined;

  /** @param start Gives the work after which `find` has a result for the request. */
  constructor(
    name: string,
    find: (request: Request) => Result | undefined,
    start: (request: Request) => Generator<void, void>,
  ) {
    this.#name = name;
    this.#find = find;
    this.#start = start;
  }

  /** The result, if it is there and no earlier caller is waiting for its own. */
  tryGet(request: Request): Result | undefined {
    return this.#waiting ? undefined : this.#find(request);
  }

  /** Does all the work that the result needs, now. */
  getSync(request: Request): Result {
    return this.#find(request) ?? (this.#workUntil(request, () => false) as Result);
  }

  /**
   * Like `getSync`, but it leaves the event loop free between time slices. Callers are served in order, and `use` is
   * called before the next one is, so the result cannot be evicted in between.
   */
  async get<T>(request: Request, signal: AbortSignal | undefined, use: (result: Result) => T): Promise<T> {
    const aborted = (): Error => abortError(this.#name, signal as AbortSignal);
    if (this.#waiting) await this.#waiting.join(signal, aborted);
    const waiting = (this.#waiting ??= new Line());
    try {
      let result = this.#find(request);
      while (!result) {
        const turn = takeTurn();
        if (turn) await turn;
        if (signal?.aborted) throw aborted();
        result = this.#find(request) ?? this.#workUntil(request, isTurnOver);
      }
      return use(result);
    } finally {
      if (!waiting.admitNext()) this.#waiting = undefined;
    }
  }

  /** Runs the clean-up of a job that was left halfway. */
  abandon(): void {
    this.#job?.pieces.return();
    this.#job = undefined;
  }

  /** Does pieces until the request has its result, or until it is time to stop. */
  #workUntil(request: Request, mustStop: () => boolean): Result | undefined {
    return runColdCode(() => {
      let result = this.#doPiece(request);
      while (!result && !mustStop()) result = this.#doPiece(request);
      return result;
    });
  }

  #doPiece(request: Request): Result | undefined {
    const job = (this.#job ??= { request, pieces: this.#start(request) });
    try {
      if (!job.pieces.next().done) return undefined;
    } catch (error) {
      this.#job = undefined;
      // Only the job's own caller gets its error. If that is another caller, it will start the job again and fail then.
      if (job.request === request) throw error;
    }
    this.#job = undefined;
    return this.#find(request);
  }
}
