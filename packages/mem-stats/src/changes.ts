import { type EventListener, internedString, nowNs, threadExits, type ThreadInfo, threads } from '@heddle/per-thread';
import { type Holding, listHoldings } from './allocator/holdings.js';
import { keyOf, type StatKey } from './stats/catalog.js';
import { changeLog, PERSISTENT_UPDATE } from './stats/change-log.js';
import { listStats } from './stats/stat.js';

/** A stat's value at a moment. */
export interface StatSample extends StatKey {
  /** On the clock of `nowNs()` from `@heddle/per-thread`. */
  readonly time: number;
  /** The total over all threads, in bytes. */
  readonly current: number;
}

/** One update, with the total that it gave. */
export interface StatChange extends StatSample {
  /** The bytes added, which are negative for a subtraction. */
  readonly delta: number;
  /** What the update said that the bytes are for. Past 1,024 different labels, a thread's new ones are left out. */
  readonly label: string | undefined;
  /** The thread that made it. What is released for a dead thread appears under the one that saw it exit. */
  readonly thread: ThreadInfo;
  /** Whether the bytes die with their thread, as those of `updateLocal` do. */
  readonly local: boolean;
  /** Set if this takes off all that a dead thread still held of the stat: that thread's id. */
  readonly releasedFor: number | undefined;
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
  /** What the allocators of the listening thread held when it opened. */
  readonly holdings: Holding[];
  /** How many changes wait for it. */
  readonly unread: number;
  /** Takes the changes since the last call, which makes room for more. */
  drain(): ChangeBatch;
  /** Closes it and returns the last batch. After that, both methods return empty batches. */
  stop(): ChangeBatch;
}

function takeBatch(listener: EventListener<string>): ChangeBatch {
  const keys: StatKey[] = [];
  const changes: StatChange[] = [];
  const dropped = listener.drainEach((values, at, thread) => {
    const [time, stat, delta, current, label, origin] = values.subarray(at);
    const { name, device } = (keys[stat] ??= keyOf(stat));
    changes.push({
      name,
      device,
      time,
      current,
      delta,
      label: internedString(label) || undefined,
      thread,
      local: origin !== PERSISTENT_UPDATE,
      releasedFor: origin >= 0 ? origin : undefined,
    });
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
  // This releases what dead threads still hold, so that the new listener does not hear it as a change.
  sampleAll();
  const listener = changeLog.listen();
  let exitsSeen = threadExits();
  const drain = (): ChangeBatch => {
    const exits = threadExits();
    if (exits !== exitsSeen) sampleAll();
    exitsSeen = exits;
    return takeBatch(listener);
  };
  const stop = (): ChangeBatch => {
    using _ = listener;
    threads(); // Listing the threads detects those that died without an exit event, so their releases are logged.
    return drain();
  };
  return {
    initial: sampleAll(),
    holdings: listHoldings(),
    get unread() {
      return listener.unread;
    },
    drain,
    stop,
    [Symbol.dispose]: () => listener[Symbol.dispose](),
  };
}
