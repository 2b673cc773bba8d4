/** What went wrong, for programs to branch on. The message is for people. */
export type ErrorCode =
  /** The caller passed something malformed. */
  | 'INVALID_ARGUMENT'
  /** An index or id lies outside what is valid. */
  | 'OUT_OF_RANGE'
  /** A file, module or name does not exist. */
  | 'NOT_FOUND'
  /** The object is in the wrong state for the call: disposed, closed or in use. */
  | 'FAILED_PRECONDITION'
  /** A limit on memory, threads or queued work was reached. */
  | 'RESOURCE_EXHAUSTED'
  /** The request is valid, but Heddle does not support it. */
  | 'UNIMPLEMENTED'
  /** Something that the call needs is missing from this system. */
  | 'UNAVAILABLE'
  /** An `AbortSignal` or a close stopped the work. */
  | 'ABORTED'
  /** The work did not finish in the time allowed. */
  | 'DEADLINE_EXCEEDED'
  /** The thread that ran the work ended first. */
  | 'WORKER_DIED'
  /** A fault in Heddle itself. */
  | 'INTERNAL';

const brand = Symbol.for('heddle.error');

/** The error that every Heddle package throws. */
export class HeddleError extends Error {
  /** The kind of failure. Unlike the message, it is stable across releases. */
  readonly code: ErrorCode;

  /** `options.cause` is kept as the error's `cause`. */
  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }

  static {
    // Bundlers rename a class that refers to itself, and Node prints the class's name.
    Object.defineProperty(this, 'name', { value: 'HeddleError' });
    Object.defineProperty(this.prototype, 'name', { value: 'HeddleError', writable: true, configurable: true });
    Object.defineProperty(this.prototype, brand, { value: true });
  }

  /** Packages are versioned apart, so a process may hold several copies of this class. `instanceof` takes them all. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== HeddleError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return typeof value === 'object' && value !== null && brand in value;
  }
}
