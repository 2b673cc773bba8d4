import { type EventBatch, nowNs, type ThreadInfo } from '@heddle/per-thread';
import { keyOf, type StatKey } from './catalog.js';
import { changeLog } from './change-log.js';
import { listStats } from './stat.js';

/** A stat's value at a moment. */
export interface StatSample extends StatKey {
  /** On the clock of `nowNs()` from `@heddle/per-thread`. */
  readonly time: number;
  readonly current: number;
}

/** One update, with the total that it gave. */
export interface StatChange extends StatSample {
  readonly delta: number;
  /** The thread that made it. What is released for a dead thread appears under the one that noticed. */
  readonly thread: ThreadInfo;
}

/** What one read of the log of changes delivers. */
export interface ChangeBatch {
  /** By time. */
  readonly changes: StatChange[];
  /** How many changes found the log full. It holds 65,536 unread ones for each thread. */
  readonly dropped: number;
}

/** Hears every update to every stat, from every thread, while it is open. */
export interface ChangeListener extends Disposable {
  /** The value of each stat in `listStats()` when it opened. */
  readonly initial: StatSample[];
  /** Takes the changes since the last call, which makes room for more. */
  drain(): ChangeBatch;
  /** Closes it and returns the last batch. After that, both methods return empty batches. */
  stop(): ChangeBatch;
}

function toBatch({ events, dropped }: EventBatch<'time' | 'stat' | 'delta' | 'current'>): ChangeBatch {
  const keys: StatKey[] = [];
  const changes = events.map(({ thread, value: { time, stat, delta, current } }) => {
    const { name, device } = (keys[stat] ??= keyOf(stat));
    return { name, device, time, current, delta, thread };
  });
  return { changes: changes.sort((a, b) => a.time - b.time), dropped };
}

/** Reading a stat also releases, and logs, what dead threads held of it. */
function sampleAll(): StatSample[] {
  const time = nowNs();
  return listStats().map(({ name, device, current }) => ({ name, device, time, current }));
}

/** Starts listening to changes. Listeners are independent and may overlap. With none, an update pays one plain read. */
export function listenToChanges(): ChangeListener {
  sampleAll(); // Threads that died earlier are no part of this listener's changes.
  const listener = changeLog.listen();
  const read = (method: 'drain' | 'stop'): ChangeBatch => {
    sampleAll();
    return toBatch(listener[method]());
  };
  return {
    initial: sampleAll(),
    drain: () => read('drain'),
    stop: () => read('stop'),
    [Symbol.dispose]: () => listener[Symbol.dispose](),
  };
}
