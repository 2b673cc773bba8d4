import { counter, eventLog, intern, internedString, perThread, sharedBlock } from '@heddle/per-thread';
import { describe, expect, test } from 'vitest';
import { Rings } from '../dist/storage/rings.js';
import { flags, spawn } from './fixtures/threads.js';

const xs = ({ events }) => events.map(({ value }) => value.x);
const upTo = (count) => Array.from({ length: count }, (_, i) => i);

/** Writes 0, 1, 2, ... and retries each that is dropped. Returns how often that was. */
function writeSequence({ eventLog }, name, count) {
  const log = eventLog(name, ['x'], { capacity: 1000 });
  let drops = 0;
  for (let x = 0; x < count; x++) while (!log.write(x)) drops++;
  return drops;
}

describe('draining', () => {
  test("delivers each thread's events in order, once and with no gap, while they keep writing", async () => {
    const log = eventLog('live', ['x'], { capacity: 1000 });
    const writers = [spawn(), spawn()];
    let drops;
    void Promise.all(writers.map((writer) => writer.run(writeSequence, 'live', 30_000))).then((all) => (drops = all));
    const seen = new Map(writers.map(({ id }) => [id, []]));
    let reported = 0;
    for (let last = false; !last; await new Promise(setImmediate)) {
      last = drops !== undefined;
      const { events, dropped } = log.drain();
      for (const { thread, value } of events) seen.get(thread.id).push(value.x);
      reported += dropped;
    }
    expect([...seen.values()]).toEqual([upTo(30_000), upTo(30_000)]);
    expect(reported).toBe(drops[0] + drops[1]);
    await Promise.all(writers.map((writer) => writer.exit()));
  });

  test('two threads that drain at once share the events without repeating any', async () => {
    const gate = flags();
    const [writer, ...readers] = [spawn(), spawn(), spawn()];
    const drain = ({ eventLog, flags }, words) => {
      const seen = [];
      for (let last = false; !last;) {
        last = flags(words).isSet(0);
        for (const { value } of eventLog('shared', ['x'], { capacity: 1000 }).drain().events) seen.push(value.x);
      }
      return seen;
    };
    const shares = Promise.all(readers.map((reader) => reader.run(drain, gate.words)));
    await writer.run(writeSequence, 'shared', 30_000);
    gate.set(0);
    expect((await shares).flat().sort((a, b) => a - b)).toEqual(upTo(30_000));
    await Promise.all([writer, ...readers].map((thread) => thread.exit()));
  });

  test('a full log keeps the oldest events and counts the drops once', () => {
    const log = eventLog('full', ['x'], { capacity: 3 });
    expect(upTo(5).map((x) => log.write(x))).toEqual([true, true, true, false, false]);
    const first = log.drain();
    log.write(9);
    const second = log.drain();
    expect([xs(first), first.dropped, xs(second), second.dropped]).toEqual([[0, 1, 2], 2, [9], 0]);
  });

  test('its counts may wrap around', () => {
    const log = eventLog('wrap', ['x'], { capacity: 3 });
    const { address, head } = new Rings({ kind: 'event log', name: '"wrap"', layout: '["x"] x 3' }, 1, 3, true).claim();
    const words = new Int32Array(head.buffer);
    // The head, and drain()'s cursor a cache line later.
    words[address] = words[address + 16] = 2 ** 31 - 2;
    for (let round = 0; round < 3; round++) {
      expect(upTo(4).map((x) => log.write(x))).toEqual([true, true, true, false]);
      expect(xs(log.drain())).toEqual([0, 1, 2]);
    }
  });

  test("a dead thread's events are delivered under its id, also after its slot is reused", async () => {
    const ids = [];
    for (const x of [1, 2]) {
      const thread = spawn();
      await thread.run(({ eventLog }, x) => eventLog('dead', ['x']).write(x), x);
      await thread.kill();
      ids.push(thread.id);
    }
    const { events } = eventLog('dead', ['x']).drain();
    const { slot } = events[0].thread;
    expect(events).toMatchObject(ids.map((id, i) => ({ thread: { id, slot, alive: false }, value: { x: i + 1 } })));
  });

  test('a malformed event is refused and leaves nothing', () => {
    const log = eventLog('strict', ['x', 'y']);
    expect(() => log.write(1)).toThrow(/x, y, but was given 1 values/);
    expect(() => log.write(1, 'two')).toThrow(/'two' for "y"/);
    expect(log.drain()).toEqual({ events: [], dropped: 0 });
    expect(() => eventLog('strict', ['x'])).toThrow(/\["x","y"\].*\["x"\]/);
    expect(() => eventLog('bad', ['x', 'x'])).toThrow(/distinct/);
    expect(() => eventLog('bad', ['x'], { capacity: 0 })).toThrow(/capacity/);
  });
});

describe('listening', () => {
  const feed = (name) => eventLog(name, ['x'], { capacity: 4, listenersOnly: true });

  test('overlapping listeners each hear exactly what was written while they were open', () => {
    const log = feed('overlap');
    for (const x of upTo(10)) log.write(x);
    expect(log.listening).toBe(false);
    const first = log.listen();
    log.write(1);
    const second = log.listen();
    log.write(2);
    expect(first.stop()).toMatchObject({ events: [{ value: { x: 1 } }, { value: { x: 2 } }], dropped: 0 });
    const third = log.listen();
    first.stop();
    log.write(3);
    expect([xs(second.stop()), xs(third.stop()), xs(first.drain()), log.listening]).toEqual([[2, 3], [3], [], false]);
    expect(() => log.drain()).toThrow(/listen\(\)/);
  });

  test('the slowest listener is not overwritten, and all are told of the drops', () => {
    const log = feed('slow');
    const [slow, fast] = [log.listen(), log.listen()];
    const dropped = upTo(6).map((x) => (log.write(x), fast.drain().dropped));
    const batch = slow.stop();
    expect([xs(batch), batch.dropped, dropped]).toEqual([[0, 1, 2, 3], 2, [0, 0, 0, 0, 1, 1]]);
    expect([log.write(7), xs(fast.stop())]).toEqual([true, [7]]);
  });

  test('a listener takes nothing from drain()', () => {
    const log = eventLog('both', ['x']);
    log.write(1);
    const listener = log.listen();
    log.write(2);
    expect([xs(listener.stop()), xs(log.drain())]).toEqual([[2], [1, 2]]);
  });

  test('listeners that come and go hear unbroken runs from a busy writer', async () => {
    const log = feed('busy');
    const writer = spawn();
    writer.start(({ eventLog }) => {
      const log = eventLog('busy', ['x'], { capacity: 4, listenersOnly: true });
      for (let x = 0; ;) if (log.write(x)) x++;
    });
    for (let round = 0; round < 20; round++) {
      using listener = log.listen();
      const heard = [];
      while (heard.length < 10) heard.push(...xs(await new Promise(setImmediate).then(listener.drain)));
      expect(heard).toEqual(heard.map((_, i) => heard[0] + i));
    }
    await writer.kill();
  });

  test("a killed thread's listeners hold nothing up", async () => {
    const log = feed('abandoned');
    const own = log.listen();
    const thread = spawn();
    await thread.run(({ eventLog }) => {
      for (let i = 0; i < 14; i++) eventLog('abandoned', ['x'], { capacity: 4, listenersOnly: true }).listen();
    });
    expect(() => log.listen()).toThrow(/15 listeners/);
    log.write(0);
    await thread.kill();
    expect(upTo(10).every((x) => own.drain() && log.write(x))).toBe(true);
    own.stop();
    expect(log.listening).toBe(false);
  });
});

test('a thread killed at any instant blocks nobody and leaves no half-written event', async () => {
  const fields = upTo(200).map((i) => `f${i}`);
  const log = eventLog('killed', fields, { capacity: 64 });
  for (let round = 0; round < 12; round++) {
    const victim = spawn();
    victim.start(
      ({ eventLog, counter, intern, perThread, sharedBlock }, fields, round) => {
        const log = eventLog('killed', fields, { capacity: 64 });
        for (let i = 0; ; i++) {
          const values = fields.map(() => round * 1e9 + i);
          if (!log.write(...values)) log.drain();
          intern(`killed ${round} ${i % 2000}`);
          counter('killed', { round, i: i % 200 }).add();
          if (i % 16 === 0) perThread('killed', { n: 'f64' }).startRecording().stop();
          sharedBlock('progress', 48).i32[round] = i;
        }
      },
      fields,
      round,
    );
    while (sharedBlock('progress', 48).i32[round] < 1 + 7 * round) await new Promise(setImmediate);
    await victim.kill();

    const successor = spawn();
    await successor.run(({ eventLog }, fields) => {
      eventLog('killed', fields, { capacity: 64 }).write(...fields.map(() => -1));
    }, fields);
    await successor.exit();
    const { events } = log.drain();
    expect(events.length).toBeGreaterThan(0);
    for (const { value } of events) expect(new Set(Object.values(value)).size).toBe(1);
    const texts = upTo(2000).map((i) => `killed ${round} ${i}`);
    expect(texts.map(intern).map(internedString)).toEqual(texts);
    const counted = upTo(200).reduce((sum, i) => sum + counter('killed', { round, i }).total(), 0);
    expect(counted - sharedBlock('progress', 48).i32[round]).toBeOneOf([1, 2]);
    expect(perThread('killed', { n: 'f64' }).startRecording().stop()).toEqual([]);
  }
});

test('a listener can count what waits, and read it in place', async () => {
  const log = eventLog('in place', ['x', 'y'], { capacity: 2, listenersOnly: true });
  using listener = log.listen();
  const thread = spawn();
  await thread.run(({ eventLog }) =>
    eventLog('in place', ['x', 'y'], { capacity: 2, listenersOnly: true }).write(7, 8),
  );
  await thread.kill();
  expect([1, 3, 5].map((x) => log.writeFrom(Float64Array.of(x, x + 1)))).toEqual([true, true, false]);
  expect(listener.unread).toBe(3);
  const seen = [];
  expect(listener.drainEach((values, at, { id }) => seen.push([values[at], values[at + 1], id]))).toBe(1);
  expect(seen.sort()).toEqual([
    [1, 2, 0],
    [3, 4, 0],
    [7, 8, thread.id],
  ]);
  expect(listener.unread).toBe(0);
  expect(() => log.writeFrom(new Float64Array(3))).toThrow(/given 3 values/);
});

describe("a listener's visitor", () => {
  function listenTo(name) {
    const log = eventLog(name, ['x'], { listenersOnly: true });
    const listener = log.listen();
    for (const x of upTo(4)) log.write(x);
    return { log, listener };
  }

  test('that throws is not shown an event twice, and the rest wait', () => {
    const { listener } = listenTo('throwing visitor');
    const visit = (values, at) => {
      if (values[at] === 1) throw new Error('Not that one.');
    };
    expect(() => listener.drainEach(visit)).toThrow('Not that one.');
    expect(xs(listener.stop())).toEqual([2, 3]);
  });

  test.each(['drain', 'drainEach', 'stop'])('cannot take the same events again with %s()', (method) => {
    const { listener } = listenTo(`visitor that calls ${method}`);
    expect(() => listener.drainEach(() => listener[method](() => {}))).toThrow(/inside its own drainEach/);
    expect(xs(listener.stop())).toEqual([1, 2, 3]);
  });

  test('that disposes of it does not disturb the next listener', () => {
    const { log, listener } = listenTo('disposing visitor');
    const bystander = log.listen();
    let next;
    listener.drainEach(() => {
      listener[Symbol.dispose]();
      next ??= (log.write(4), log.listen());
    });
    log.write(5);
    bystander.stop();
    expect([xs(next.stop()), log.listening]).toEqual([[5], false]);
  });
});
