import { context } from '../context.js';
import type { RunOptions } from './run-options.js';
import type { Task } from './task.js';

/** Tasks that are waited for together. A group is empty again after a join, and can be reused. */
export interface TaskGroup<Result = unknown> {
  /** Submits a task. The promise may be ignored, because `join` reports the outcome too. */
  run<Args extends unknown[], R extends Result>(
    task: Task<Args, R>,
    args: NoInfer<Args>,
    options?: RunOptions,
  ): Promise<R>;
  /**
   * Waits for every task, and gives the results in submission order. If any failed, it throws the first error in that
   * order, with the others in its `suppressed` array. A worker that joins runs other tasks meanwhile.
   */
  join(): Promise<Result[]>;
  /** Joins, and folds the results in submission order. */
  join<Total>(fold: (total: Total, result: Result) => Total, initial: Total): Promise<Total>;
}

/** Applies the optional arguments of {@link TaskGroup.join}. */
export async function foldResults<Result, Total>(
  results: Promise<Result[]>,
  fold: ((total: Total, result: Result) => Total) | undefined,
  initial: Total | undefined,
): Promise<Result[] | Total> {
  context.tasks.getStore()?.waitFor?.(results);
  const list = await results;
  return fold ? list.reduce((total, result) => fold(total, result), initial as Total) : list;
}

/** Throws the first of `errors`, if there is one, with the rest attached. */
export function throwFirst(errors: unknown[]): void {
  if (errors.length === 0) return;
  const [first] = errors;
  const others = errors.filter((error) => error !== first);
  if (others.length > 0 && typeof first === 'object' && first !== null) {
    // A nested join may have attached some already.
    const earlier: unknown = Reflect.get(first, 'suppressed');
    Reflect.set(first, 'suppressed', Array.isArray(earlier) ? [...earlier, ...others] : others);
  }
  throw first;
}

/** What a group needs from its pool. */
type Submitter = Pick<TaskGroup, 'run'>;

/** A group that lives on the calling thread. */
export class LocalGroup<Result = unknown> implements TaskGroup<Result> {
  readonly #pool: Submitter;
  #results: Result[] = [];
  #errors: [index: number, error: unknown][] = [];
  #pending = 0;
  #joined: Promise<Result[]> | undefined;
  #onEmpty: (() => void) | undefined;

  constructor(pool: Submitter) {
    this.#pool = pool;
  }

  /** Whether a join would have anything to wait for or to report. */
  get isEmpty(): boolean {
    return this.#results.length === 0;
  }

  run<Args extends unknown[], R extends Result>(task: Task<Args, R>, args: Args, options?: RunOptions): Promise<R> {
    return this.add(this.#pool.run(task, args, options));
  }

  /** Makes a task that has been submitted a member. */
  add<R extends Result>(outcome: Promise<R>): Promise<R> {
    const index = this.#results.length++;
    this.#pending++;
    outcome.then(
      (result) => {
        this.#results[index] = result;
        this.#onTaskDone();
      },
      (error: unknown) => {
        this.#errors.push([index, error]);
        this.#onTaskDone();
      },
    );
    return outcome;
  }

  join(): Promise<Result[]>;
  join<Total>(fold: (total: Total, result: Result) => Total, initial: Total): Promise<Total>;
  join<Total>(fold?: (total: Total, result: Result) => Total, initial?: Total): Promise<Result[] | Total> {
    return foldResults(this.#pending === 0 ? this.#collect() : this.#whenEmpty(), fold, initial);
  }

  /** Joins that overlap share one outcome. */
  #whenEmpty(): Promise<Result[]> {
    return (this.#joined ??= new Promise((resolve) => (this.#onEmpty = () => resolve(this.#collect()))));
  }

  #onTaskDone(): void {
    if (--this.#pending === 0) this.#onEmpty?.();
  }

  async #collect(): Promise<Result[]> {
    const results = this.#results;
    const errors = this.#errors.sort(([a], [b]) => a - b).map(([, error]) => error);
    this.#results = [];
    this.#errors = [];
    this.#joined = this.#onEmpty = undefined;
    throwFirst(errors);
    return results;
  }
}
