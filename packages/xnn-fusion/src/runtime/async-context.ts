/** Carries a value across `await`. */
export interface AsyncContext<T> {
  run<Result>(value: T, work: () => Result): Result;
  getStore(): T | undefined;
  /** Turns the tracking off until the next `run`. While it is on, it slows every promise of the thread. */
  disable(): void;
}

export const makeAsyncContext = <T>(): AsyncContext<T> | undefined =>
  new (process.getBuiltinModule('node:async_hooks').AsyncLocalStorage<T>)();
