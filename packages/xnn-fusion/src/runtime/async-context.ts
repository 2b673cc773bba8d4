/** Carries a value across `await`. */
export interface AsyncContext<T> {
  run<Result>(value: T, work: () => Result): Result;
  getStore(): T | undefined;
  /** Stops its cost to every promise, until the next `run`. */
  disable(): void;
}

export const makeAsyncContext = <T>(): AsyncContext<T> | undefined =>
  new (process.getBuiltinModule('node:async_hooks').AsyncLocalStorage<T>)();
