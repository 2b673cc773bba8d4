import { isTurnOver, Line, runColdCode, takeTurn } from '@heddle/types';
import { abortError } from './run.js';

/**
 * Long work on the calling thread, such as a compile, that is done one job at a time and in pieces. Whoever needs a
 * result works on the current job until one is there, so a caller that is aborted leaves the rest to the next.
 */
export class TimeSlicedWork<Request, Result> {
  readonly #name: string;
  readonly #find: (request: Request) => Result | undefined;
  readonly #start: (request: Request) => Generator<void, void>;
  #job: { readonly request: Request; readonly pieces: Generator<void, void> } | undefined;
  /** The callers that wait while an earlier one works. It is set for as long as one does. */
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

  getSync(request: Request): Result {
    return this.#find(request) ?? (this.#workUntil(request, () => false) as Result);
  }

  /** Lets the event loop turn between pieces. Callers pass through one at a time, so they go on in order. */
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
      // Another caller's job fails again when that caller takes it up.
      if (job.request === request) throw error;
    }
    this.#job = undefined;
    return this.#find(request);
  }
}
