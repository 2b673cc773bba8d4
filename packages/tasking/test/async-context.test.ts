import { setImmediate } from 'node:timers/promises';
import { enableAsyncContext, recordActivity } from '@heddle/hip-callbacks';
import { describe, expect, test } from 'vitest';
import { app } from './fixtures/marks.js';
import { ints, start } from './support.js';

const marksUrl = new URL('./fixtures/marks.js', import.meta.url);

const request = app.wrap(
  'request',
  async (_name, body) => body(await setImmediate()),
  (name) => ({ label: name }),
);

/** For each mark, its label and then the ops of its ancestors, up to the request's label. */
function chainsOf({ records }) {
  expect(records.filter(({ causeId, parentId }) => causeId && parentId)).toEqual([]);
  const byId = new Map(records.map((record) => [record.correlationId, record]));
  const above = ({ causeId, parentId }) => {
    const parent = byId.get(causeId || parentId);
    return parent ? [parent.op === 'request' ? parent.label : parent.op, ...above(parent)] : [];
  };
  const chains = records.filter(({ op }) => op === 'mark').map((mark) => [mark.label, ...above(mark)].join(' < '));
  return [...new Set(chains)].sort();
}

describe.each([
  ['every domain', undefined],
  ["only the application's domain", 'app'],
])('with async context, and %s recorded', (_, domain) => {
  /** The ops of this package are in a chain only if they are recorded. */
  const via = (ops) => (domain ? '' : `${ops} < `);

  test.each([0, 1])('the tasks of overlapping requests each keep their request, on %i worker(s)', async (size) => {
    const { pool } = await start(size, { tasksPerWorker: 4 });
    const work = await pool.load(marksUrl);
    using _context = enableAsyncContext();
    using recording = recordActivity({ domain });
    const names = ['a', 'b', 'c', 'd', 'e', 'f'];
    await Promise.all(names.map((name) => request(name, () => pool.run(work.marks, [name]))));
    await pool.run(work.marks, ['nobody', true]);
    const own = (name) => [1, 2].map((depth) => `${name} < ${via('task < submit').repeat(depth)}${name}`);
    const expected = [...names.flatMap(own), domain ? 'nobody' : 'nobody < task < submit'];
    expect(chainsOf(recording.stop())).toEqual([...new Set(expected)].sort());
  });

  test("a helper's part of a loop belongs to the request that runs the loop, and not to the worker's last task", async () => {
    const { pool } = await start(1);
    const work = await pool.load(marksUrl);
    using _context = enableAsyncContext();
    await request('earlier', () => pool.run(work.marks, ['earlier']));
    using recording = recordActivity({ domain });
    for (const name of ['a', 'b']) {
      using loop = pool.loopSync(work.markPieces, [name, ints(), ints(400)]);
      await request(name, () => loop.runSync(10, { threads: 2 }));
    }
    const batch = recording.stop();
    const own = (name) => ['help < loop', 'loop'].map((ops) => `${name} < ${via(ops)}${name}`);
    expect(chainsOf(batch)).toEqual([...new Set(['a', 'b'].flatMap(own))]);
    expect(batch.records.filter(({ op, parentId }) => op === 'mark' && parentId === 0)).toEqual([]);
  });
});
