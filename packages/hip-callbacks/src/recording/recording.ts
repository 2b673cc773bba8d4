import { inspect } from 'node:util';
import { type EventListener, nowNs, onAttach, threadExits } from '@heddle/per-thread';
import { HeddleError, optionChecker } from '@heddle/types';
import type { TimedCall } from '../call.js';
import { checkName, definedOps, unknownOp } from '../table/definition.js';
import { Backlog } from './backlog.js';
import { type Activity, type Field, log, type Sink, writeRecord } from './records.js';
import { EVERYTHING, type Hold, reclaimSeats, switchOf, switchOn } from './switches.js';

/** What to record. With neither `domain` nor `ops`, it is everything, including domains that are defined later. */
export interface RecordingOptions {
  /** The name of one domain, which need not be defined yet, or on this thread. */
  readonly domain?: string;
  /** Only these ops of `domain`. */
  readonly ops?: readonly string[];
  /** How many records may wait to be taken. Later ones are counted as dropped. 2,000,000 by default. */
  readonly limit?: number;
}

/** What a recording hands over. */
export interface ActivityBatch {
  /** Each thread's records are in the order in which the calls ended. */
  readonly records: Activity[];
  /** How many records were lost since the last batch, for lack of room. */
  readonly dropped: number;
}

/** Collects, from every thread, the calls that begin and end while it is open. */
export interface ActivityRecording extends Disposable {
  /** Takes the records since the last batch. */
  take(): ActivityBatch;
  /** Closes it and returns the last batch. After that, both methods return empty batches. */
  stop(): ActivityBatch;
}

const DEFAULT_LIMIT = 2_000_000;
/** A thread's queue of 65,536 rows then overflows only at a rate that no writer reaches. Each wake-up delays a busy core. */
const COLLECT_EVERY_MS = 10;
/** The timer leaves fewer rows than this for later, because collecting takes a core from the program. */
const WORTH_COLLECTING = 2048;
/** A thread that is too busy for timers collects as it writes. */
const COLLECT_EVERY_RECORDS = 512;

const checkOptions = optionChecker<RecordingOptions>('recordActivity()', { domain: true, ops: true, limit: true });

const open = new Set<Recording>();
let written = 0;
let exitsSeen = 0;

onAttach(() => open.forEach((recording) => recording.abandon()));

/** The open recording that this thread's last record went straight into, if it did not go through the log. */
let direct: Recording | undefined;

/** A call that only a recording of this thread wants goes straight into that, which is a quarter of its cost less. */
function sinkFor(recordings: number): Sink {
  if (direct?.bit === recordings) return direct.backlog;
  direct = undefined;
  for (const recording of open) if (recording.bit === recordings) direct = recording;
  // What this thread has put in the log comes first.
  direct?.collect();
  return direct?.backlog ?? log;
}

/** Hands a finished call to the recordings with these bits. */
export function record(kind: number, call: TimedCall, recordings: number, async: boolean, metadata?: string): void {
  writeRecord(sinkFor(recordings), kind, call, recordings, async, metadata);
  if (++written === COLLECT_EVERY_RECORDS) {
    written = 0;
    for (const recording of open) recording.collect();
  }
  if (threadExits() === exitsSeen) return;
  exitsSeen = threadExits();
  try {
    reclaimSeats();
  } catch (error) {
    // A thread that cannot get a slot leaves this to the others.
    if (!(error instanceof HeddleError) || error.code !== 'RESOURCE_EXHAUSTED') throw error;
  }
}

class Recording implements ActivityRecording {
  readonly #listener: EventListener<Field>;
  readonly backlog: Backlog;
  readonly bit: number;
  readonly #hold: Hold;
  readonly #timer: NodeJS.Timeout;
  #abandoned = false;
  #exitsSeen = threadExits();

  constructor(options: RecordingOptions, limit: number) {
    const wanted = switchesFor(options);
    // Listen first, so that no call that begins after `since` can write to a log that nobody hears.
    this.#listener = log.listen();
    const since = nowNs();
    try {
      this.#hold = switchOn(wanted);
    } catch (error) {
      this.#listener.stop();
      throw error;
    }
    const { domain, ops } = options;
    this.bit = this.#hold.bit;
    this.backlog = new Backlog({ bit: this.bit, since, domain, ops: ops && [...ops], limit });
    this.#timer = setInterval(() => this.#tick(), COLLECT_EVERY_MS).unref();
    open.add(this);
  }

  take(): ActivityBatch {
    if (this.#abandoned) {
      throw new HeddleError('FAILED_PRECONDITION', 'This recording was started before attach(). Start another.');
    }
    this.collect();
    return this.backlog.take();
  }

  stop(): ActivityBatch {
    if (open.has(this)) {
      const until = nowNs();
      this.#close();
      this.backlog.collect(this.#listener, until);
      this.#listener[Symbol.dispose]();
    }
    return this.take();
  }

  [Symbol.dispose](): void {
    if (open.has(this)) this.#close();
    this.#listener[Symbol.dispose]();
  }

  collect(): void {
    if (open.has(this)) this.backlog.collect(this.#listener, Infinity);
  }

  /** Its log and its clock stayed behind in the registry that this thread has left. */
  abandon(): void {
    this[Symbol.dispose]();
    this.#abandoned = true;
  }

  /** A thread's name is lost when its slot is taken again, so its last rows do not wait. */
  #tick(): void {
    const exits = threadExits();
    if (exits !== this.#exitsSeen || this.#listener.unread >= WORTH_COLLECTING) this.collect();
    this.#exitsSeen = exits;
  }

  #close(): void {
    open.delete(this);
    direct = undefined;
    clearInterval(this.#timer);
    this.#hold.release();
  }
}

function switchesFor({ domain, ops }: RecordingOptions): number[] {
  if (domain === undefined && ops === undefined) return [EVERYTHING];
  checkName('The domain to record', domain);
  if (ops === undefined) return [switchOf(domain)];
  if (!Array.isArray(ops)) {
    throw new HeddleError('INVALID_ARGUMENT', `The ops to record must be an array of names, not ${inspect(ops)}.`);
  }
  const known = definedOps(domain);
  return ops.map((op: string) => {
    checkName('An op to record', op);
    if (known && !known.some((description) => description.op === op)) throw unknownOp(known, op);
    return switchOf(domain, op);
  });
}

/**
 * Starts recording activity on all threads at once, busy ones included. Up to 15 recordings may overlap, from any
 * threads, and each gets only what it asked for. An open recording does not keep the process alive.
 *
 * @example
 * const recording = recordActivity({ domain: 'storage', ops: ['read'] });
 * await work();
 * const { records, dropped } = recording.stop();
 */
export function recordActivity(options: RecordingOptions = {}): ActivityRecording {
  if (typeof options !== 'object' || options === null) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `recordActivity() takes options, such as { domain: 'storage' }, not ${inspect(options)}.`,
    );
  }
  checkOptions(options);
  const { limit = DEFAULT_LIMIT } = options;
  if (!(Number.isInteger(limit) || limit === Infinity) || limit < 1) {
    throw new HeddleError('INVALID_ARGUMENT', `The limit must be a whole number above 0, not ${inspect(limit)}.`);
  }
  return new Recording(options, limit);
}
