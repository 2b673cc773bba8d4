// Usage: scenario.js PACKAGE FOLDER FOLDER. Uses two installations at once, and prints what each saw as JSON.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const [name, ...folders] = process.argv.slice(2);
const bodies = folders.map((folder) => pathToFileURL(join(folder, 'body.js')));
const load = (id) => bodies.map((body) => createRequire(body)(id));
const copies = load(`@heddle/${name}`);
if (copies[0] === copies[1]) throw new Error(`Both installations gave the same copy of ${name}.`);
const local = load('./body.js');
const tasking = load('@heddle/tasking');
const pools = tasking.map(({ ThreadPool }) => new ThreadPool({ size: 1 }));
/** Runs an export of one installation's body on a worker of an installation's pool. */
const onWorker = (pool, body, fn, ...args) => pools[pool].run(tasking[pool].task(bodies[body], fn), args);
const shared = (length) => new Int32Array(new SharedArrayBuffer(4 * length));

const scenarios = {
  async 'mem-stats'() {
    local[0].count(1);
    local[1].count(10);
    await Promise.all([onWorker(1, 0, 'count', 100), onWorker(0, 1, 'count', 1000)]);
    return copies.map(({ hostStat }) => hostStat('Allocated').current);
  },

  async 'hip-callbacks'() {
    const recordings = copies.map(({ recordActivity }) => recordActivity({ domain: 'both' }));
    local[0].trace('a main');
    local[1].trace('b main');
    await Promise.all([onWorker(1, 0, 'trace', 'a worker'), onWorker(0, 1, 'trace', 'b worker')]);
    return recordings.map((recording) => {
      const { records } = recording.stop();
      const ids = new Set(records.map(({ correlationId }) => correlationId));
      return { labels: records.map(({ label }) => label).sort(), ids: ids.size };
    });
  },

  async tasking() {
    const cells = [shared(10_000), shared(10_000)];
    const loops = pools.map((pool, i) => pool.loop(tasking[i].task(bodies[1 - i], 'add'), [cells[i], i + 1]));
    await Promise.all(loops.map(async (loop) => (await loop).run(10_000)));
    const participants = [];
    for (const i of [0, 1]) {
      const seen = shared(2);
      const loop = await pools[i].loop(tasking[i].task(bodies[i], 'meet'), [shared(1), seen]);
      loop.runSync(2, { threads: 2, grain: 1 });
      participants.push([...seen].sort());
    }
    return {
      cells: cells.map((array) => [...new Set(array)]),
      participants,
      seesOwnTask: [await onWorker(0, 0, 'isInTask'), await onWorker(1, 1, 'isInTask')],
      seesOtherTask: [await onWorker(0, 1, 'isInTask'), await onWorker(1, 0, 'isInTask')],
    };
  },

  async 'xnn-fusion'() {
    const n = 256;
    const products = copies.map(({ fuse }) => fuse((g, x) => g.dot(x, x)));
    const inputs = copies.map(({ tensor }, i) => tensor(new Float32Array(n * n).fill(i + 2), [n, n]));
    const running = [0, 1, 0, 1].map((i) => products[i].run([inputs[i]]));
    const results = [...(await Promise.all(running)), ...[0, 1].map((i) => products[i].runSync([inputs[i]]))];
    const foreign = await products[0].run([inputs[1]]).catch((error) => error);
    return { values: results.map((result) => [...new Set(result.read())]), foreign: foreign.code };
  },
};

console.log(JSON.stringify(await scenarios[name]()));
await Promise.all(pools.map((pool) => pool.close()));
