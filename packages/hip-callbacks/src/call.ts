/** Which end of a call a callback is told about. */
export const Phase = { ENTER: 0, EXIT: 1 } as const;
/** `Phase.ENTER` or `Phase.EXIT`. */
export type Phase = (typeof Phase)[keyof typeof Phase];

/** One traced call. Both phases, and all listeners, see the same object. */
export interface Call<Op extends string = string> {
  /** The domain's name. */
  readonly domain: string;
  /** The domain's number. */
  readonly domainId: number;
  /** The op's name. */
  readonly op: Op;
  /** The op's number within its domain. */
  readonly opId: number;
  /** Which end the call is at. It changes, since the object is the same at both. */
  readonly phase: Phase;
  /** Unique in the process. The first is 1. */
  readonly correlationId: number;
  /** The correlation id of the call that this one is inside, or 0. With async context, that call may have ended. */
  readonly parentId: number;
  /** The correlation id of the call that asked for this one, on any thread, or 0. */
  readonly causeId: number;
  /** The external id that was on top when the call began. */
  readonly externalId: number | undefined;
  /** What the call works on, such as a kernel's or a task's name. */
  readonly label: string | undefined;
  /** A second text, such as where the work came from. */
  readonly detail: string | undefined;
  /** The values of the attributes that the domain declared for the op, in that order. */
  readonly attributes: readonly number[] | undefined;
  /** Captured after the activity hook's ENTER, and only if the op has a callback or a subscriber. */
  readonly args: readonly unknown[] | undefined;
  /** At EXIT, what the call returned, or what its promise resolved to. */
  readonly result: unknown;
  /** At EXIT, what the call threw, or what its promise rejected with. */
  readonly error: unknown;
  /** At EXIT, whether it threw or rejected, since `undefined` can be thrown too. */
  readonly failed: boolean;
}

/** What an activity hook or a subscriber sees: the call, with its thread and its times on the clock of `nowNs()`. */
export interface TimedCall<Op extends string = string> extends Call<Op> {
  /** The calling thread's `threadId` from `node:worker_threads`. */
  readonly threadId: number;
  /** When the body began, after the ENTER callback. NaN at ENTER. */
  readonly begin: number;
  /** When the body ended, before the EXIT callback. NaN at ENTER. */
  readonly end: number;
}

/** Runs at both ends of a call, with the argument that it was installed with. */
export type Callback<Op extends string = string, Arg = unknown> = (call: Call<Op>, arg: Arg) => void;

/** Runs at both ends of a call, outside the callback, with the argument that it was installed with. */
export type ActivityHook<Op extends string = string, Arg = unknown> = (call: TimedCall<Op>, arg: Arg) => void;

/** Runs at both ends of a call, inside the callback, with the argument that it subscribed with. */
export type Subscriber<Op extends string = string, Arg = unknown> = (call: TimedCall<Op>, arg: Arg) => void;

/** Named values that survive JSON. A bigint becomes a string. */
export type Metadata = Readonly<Record<string, unknown>>;

/** What a call says about itself. It is read when the call begins, and may be reused for the next one. */
export interface CallInfo {
  /** What this call works on, such as a kernel's or a task's name. Profiles group by it. */
  readonly label?: string;
  /** A second text, such as where the work came from. */
  readonly detail?: string;
  /** Data for this call's record alone, copied as JSON. A function is called only if the call is being recorded. */
  readonly metadata?: Metadata | (() => Metadata);
  /** Makes the metadata when the call ends, in the place of `metadata`: for what is known only then, such as a status. */
  readonly metadataAtEnd?: () => Metadata;
  /** Values for the attributes that the domain declared for the op, in that order. */
  readonly attributes?: ArrayLike<number>;
  /** The correlation id of the call that asked for this one, on any thread. 0 means none. */
  readonly causeId?: number;
  /** A scope's arguments, for the callback. A function is called only if there is a callback. */
  readonly args?: readonly unknown[] | (() => readonly unknown[]);
  /** Set this on a scope that stays open across an `await`: what runs on the thread meanwhile is not inside it. */
  readonly async?: boolean;
}

/** Work that was timed elsewhere, in nanoseconds on the clock of `nowNs()`. It is `async` unless it says otherwise. */
export interface FinishedCall extends Omit<CallInfo, 'args'> {
  /** When the work began. */
  readonly begin: number;
  /** Now, by default. */
  readonly end?: number;
}

/** An open call. The first of `end`, `fail` and disposal closes it, and the others then do nothing. */
export interface Scope extends Disposable {
  /** 0 if the call is not traced. */
  readonly correlationId: number;
  /** Closes the call, with a result for the callback. */
  end(result?: unknown): void;
  /** Closes the call as failed. `using` cannot see an exception, so call this from a `catch`. */
  fail(error: unknown): void;
}
