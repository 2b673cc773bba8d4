import { inspect } from 'node:util';
import { threadId } from 'node:worker_threads';
import { HeddleError, optionChecker } from '@heddle/types';
import { type Declaration, describe, handleFor, quoteName } from './registry/directory.js';
import { isExhausted } from './registry/limits.js';
import { onMove } from './registry/registry.js';
import { DRAIN, type OwnRing, Rings } from './storage/rings.js';
import { reapUnreported, threadExits, threadInfo, type ThreadInfo, type ThreadValue } from './threads/threads.js';

/** Settings of an event log. They are part of its layout, so every thread must give the same. */
export interface EventLogOptions {
  /** How many unread events it holds for each thread. 65,536 by default. */
  readonly capacity?: number;
  /** Keep events only for open listeners, and none for `drain()`. While nobody listens, a write then does nothing. */
  readonly listenersOnly?: boolean;
}

/** What one read of an event log delivers. */
export interface EventBatch<Field extends string> {
  /** Each thread's events in the order written, one thread after another. */
  readonly events: ThreadValue<Record<Field, number>>[];
  /** How many events found no room since this reader's last batch. */
  readonly dropped: number;
}

/** A reader with its own cursor in the log. It hears all that is written, by any thread, while it is open. */
export interface EventListener<Field extends string> extends Disposable {
  /** How many events wait for it. Asking is far cheaper than a drain, so a timer can leave a few for later. */
  readonly unread: number;
  /** Takes the events since the last call, which makes room for more. */
  drain(): EventBatch<Field>;
  /**
   * Like `drain()`, without making an object for each event, and returns the number dropped. An event's fields lie in
   * order from `values[at]`, and only until `visit` returns. They must not be changed. If `visit` throws, the
   * events after that one wait for the next read. It makes no system call, so a thread that died without an exit event
   * may still be marked `alive`.
   */
  drainEach(visit: (values: Float64Array, at: number, thread: ThreadInfo) => void): number;
  /** Closes it and returns the last batch. After that, every read is empty. */
  stop(): EventBatch<Field>;
}

/** A bounded queue of numeric records for each thread. Events outlive the thread that wrote them. */
export interface EventLog<Fields extends readonly string[]> {
  /** Whether a listener is open in any thread. It is one plain read. */
  readonly listening: boolean;
  /** Appends an event: a number for each field. Returns false if there was no room, and counts that as a drop. */
  write(...values: { -readonly [K in keyof Fields]: number }): boolean;
  /** Like `write`, from an array that can be used again, so that nothing is allocated. */
  writeFrom(values: Float64Array): boolean;
  /** Takes the events that no `drain()` in any thread has taken. It does not affect listeners. */
  drain(): EventBatch<Fields[number]>;
  /** Opens a listener; up to 15 may overlap. The slowest reader decides when a thread's queue is full. */
  listen(): EventListener<Fields[number]>;
}

const DEFAULT_CAPACITY = 65_536;
/** The smallest record has 16 bytes, so a ring of twice this many would not fit in the largest registry. */
const MAX_CAPACITY = 2 ** 26;

const checkOptions = optionChecker<EventLogOptions>('eventLog()', { capacity: true, listenersOnly: true });

/** Turns a reader of fields and threads into one of a ring's records, each of which starts with its thread's id. */
function withThreads<T>(read: (values: Float64Array, at: number, thread: ThreadInfo) => T) {
  let thread: ThreadInfo | undefined;
  return (f64: Float64Array, index: number, slot: number): T => {
    if (thread?.id !== f64[index] || thread.slot !== slot) thread = threadInfo(f64[index], slot);
    return read(f64, index + 1, thread);
  };
}

class SharedLog<Fields extends readonly string[]> implements EventLog<Fields> {
  readonly #what: string;
  readonly #fields: readonly string[];
  readonly #listenersOnly: boolean;
  readonly #row: Float64Array;
  #rings: Rings;
  #own: OwnRing | undefined;
  /** The head at which the free space that was last measured runs out. */
  #end = 0;
  /** `threadExits()` when this thread last looked for dead listeners, or failed to get a ring. */
  #exitsSeen = -1;

  constructor(declaration: Declaration, fields: Fields, capacity: number, listenersOnly: boolean) {
    const open = (): Rings => new Rings(declaration, fields.length, capacity, !listenersOnly);
    this.#what = describe(declaration);
    this.#fields = [...fields];
    this.#row = new Float64Array(fields.length);
    this.#listenersOnly = listenersOnly;
    this.#rings = open();
    onMove(() => {
      // Records may hold times and string ids of the old registry, so they cannot come along.
      const left = this.#own && !listenersOnly ? this.#rings.abandon(this.#own) + this.#rings.takeDrops() : 0;
      this.#rings = open();
      this.#own = undefined;
      this.#exitsSeen = -1;
      this.#rings.countDrops(left);
    });
  }

  get listening(): boolean {
    return this.#rings.listeners[0] !== 0;
  }

  write(...values: readonly number[]): boolean {
    if (values.length !== this.#fields.length) this.#refuse(`${values.length} values`);
    if (this.#listenersOnly && !this.listening) return true;
    const row = this.#row;
    for (let i = 0; i < values.length; i++) {
      const value = values[i];
      if (typeof value !== 'number') this.#refuse(`${inspect(value)} for "${this.#fields[i]}"`);
      row[i] = value;
    }
    return this.writeFrom(row);
  }

  writeFrom(values: Float64Array): boolean {
    const count = values.length;
    if (count !== this.#fields.length) this.#refuse(`${count} values`);
    if (this.#listenersOnly && !this.listening) return true;
    let own = this.#own;
    if (own === undefined || ((this.#end - own.head[0]) | 0) <= 0) {
      own = this.#ringWithSpace();
      if (own === undefined) return false;
    }
    const { head, records } = own;
    const position = head[0];
    const index = (position & this.#rings.mask) * (count + 1);
    records[index] = threadId;
    for (let i = 0; i < count; i++) records[index + 1 + i] = values[i];
    Atomics.store(head, 0, (position + 1) | 0);
    return true;
  }

  drain(): EventBatch<Fields[number]> {
    if (this.#listenersOnly) {
      throw new HeddleError('FAILED_PRECONDITION', `The ${this.#what} is for listeners only. Call listen() instead.`);
    }
    return { events: this.#take(DRAIN), dropped: this.#rings.takeDrops() };
  }

  listen(): EventListener<Fields[number]> {
    const rings = this.#rings;
    let reported = rings.drops();
    const reader = rings.open();
    let open = true;
    // The cursors move only after a `drainEach` visitor returns. Until then a nested read would repeat events, so it is
    // refused, and closing waits, since another listener could take the lease and have its cursors overwritten.
    let reading = false;
    const close = (): void => {
      if (open && !reading) rings.close(reader);
      open = false;
    };
    /** Runs `take` unless the listener is closed, and gives the drops since the last time. */
    const read = (take: () => void): number => {
      if (!open) return 0;
      if (rings !== this.#rings) {
        close();
        throw new HeddleError('FAILED_PRECONDITION', 'This listener was opened before attach(). Open another.');
      }
      if (reading) {
        throw new HeddleError(
          'FAILED_PRECONDITION',
          `A listener of the ${this.#what} cannot be read inside its own drainEach(). Wait until that returns.`,
        );
      }
      reading = true;
      try {
        take();
      } finally {
        reading = false;
        if (!open) rings.close(reader);
      }
      const dropped = rings.drops() - reported;
      reported += dropped;
      return dropped;
    };
    const drain = (): EventBatch<Fields[number]> => {
      let events: EventBatch<Fields[number]>['events'] = [];
      const dropped = read(() => (events = this.#take(reader)));
      return { events, dropped };
    };
    const drainEach: EventListener<string>['drainEach'] = (visit) =>
      read(() => rings.visit(reader, withThreads(visit)));
    const stop = (): EventBatch<Fields[number]> => {
      const batch = drain();
      close();
      return batch;
    };
    return {
      get unread() {
        return open ? rings.unread(reader) : 0;
      },
      drain,
      drainEach,
      stop,
      [Symbol.dispose]: close,
    };
  }

  /** Returns this thread's ring if it has room, and otherwise counts a drop. */
  #ringWithSpace(): OwnRing | undefined {
    const rings = this.#rings;
    const exits = threadExits();
    if (exits !== this.#exitsSeen) {
      this.#exitsSeen = exits;
      try {
        this.#own ??= rings.claim();
        rings.closeAbandoned();
      } catch (error) {
        // A full registry must not break the code that logs, so the event is counted as dropped instead.
        if (!isExhausted(error)) throw error;
      }
    }
    const own = this.#own;
    const space = own ? rings.freeSpace(own) : 0;
    if (own) this.#end = (own.head[0] + space) | 0;
    if (space > 0) return own;
    rings.countDrops(1);
    return undefined;
  }

  #take(reader: number): ThreadValue<Record<string, number>>[] {
    const fields = this.#fields;
    const template: Record<string, number> = Object.fromEntries(fields.map((field) => [field, NaN]));
    reapUnreported();
    return this.#rings.take(
      reader,
      withThreads((values, at, thread) => {
        const value = { ...template };
        for (let i = 0; i < fields.length; i++) value[fields[i]] = values[at + i];
        return { thread, value };
      }),
    );
  }

  #refuse(given: string): never {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The ${this.#what} takes a number for each of ${this.#fields.join(', ')}, but was given ${given}.`,
    );
  }
}

/**
 * The event log with this name, the same in every thread. Fields are 64-bit floats; `intern()` turns text into one.
 *
 * @example
 * const jobs = eventLog('jobs', ['time', 'bytes']);
 * jobs.write(nowNs(), 4096);
 * const { events, dropped } = jobs.drain(); // events: [{ thread, value: { time, bytes } }]
 */
export function eventLog<const Fields extends readonly string[]>(
  name: string,
  fields: Fields,
  options: EventLogOptions = {},
): EventLog<Fields> {
  checkOptions(options);
  const { capacity = DEFAULT_CAPACITY, listenersOnly = false } = options;
  const quoted = quoteName(name);
  const named = Array.isArray(fields) && fields.length > 0 && fields.every((field) => typeof field === 'string');
  if (!named || new Set(fields).size !== fields.length) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The fields of the event log ${quoted} are ${inspect(fields)}. Give distinct names, such as ['time', 'bytes'].`,
    );
  }
  if (!Number.isInteger(capacity) || capacity < 1 || capacity > MAX_CAPACITY) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The capacity of the event log ${quoted} is ${inspect(capacity)}. Give a whole number, 1 to ${MAX_CAPACITY}.`,
    );
  }
  const layout = `${JSON.stringify(fields)} x ${capacity}${listenersOnly ? ', listeners only' : ''}`;
  const declaration: Declaration = { kind: 'event log', name: quoted, layout };
  return handleFor(declaration, () => new SharedLog(declaration, fields, capacity, listenersOnly));
}
