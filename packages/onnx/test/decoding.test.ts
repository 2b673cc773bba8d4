// Real models whose lengths change on every call: how many programs they take, and what becomes of a decoder's cache.
import path from 'node:path';
import { hostStat } from '@heddle/mem-stats';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { explainModel } from '@heddle/onnx/tools';
import peer from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { countCompiles } from './support/compiles.js';
import { runOracle } from './support/oracle.js';
import { expectWithin, i64, testData } from './support/tensors.js';

const inHub = (name) => path.join(testData ?? '', 'hub', name, 'onnx', 'model.onnx');
const row = (length, at) =>
  i64(
    Array.from({ length }, (_, i) => at(i)),
    [1, length],
  );

function emptyCache({ inputMetadata }) {
  const pasts = inputMetadata.filter(({ name }) => name.startsWith('past'));
  const tensors = pasts.map(({ name, shape }) => [name, new Tensor('float32', [], [1, shape[1], 0, shape[3]])]);
  return { length: 0, tensors: Object.fromEntries(tensors) };
}

const feedsFor = ({ length, tensors }, tokens) => ({
  ...tensors,
  input_ids: row(tokens.length, (i) => tokens[i]),
  attention_mask: row(length + tokens.length, () => 1),
  position_ids: row(tokens.length, (i) => length + i),
});

/** The logits and the cache after some more tokens. */
async function decode(session, cache, tokens) {
  const results = await session.run(feedsFor(cache, tokens));
  const tensors = Object.keys(cache.tensors).map((name) => [name, results[name.replace('past_key_values', 'present')]]);
  return { logits: results.logits, length: cache.length + tokens.length, tensors: Object.fromEntries(tensors) };
}

const tokenAt = (i) => 3 + ((i * 37) % 500);
const promptOf = (length) => Array.from({ length }, (_, i) => tokenAt(i));

describe.skipIf(!testData)('with the test data', () => {
  test('lengths 1 to 512 of MiniLM take at most 5 programs', { timeout: 240_000 }, async () => {
    const feeds = (length) => ({
      input_ids: row(length, (i) => 1000 + 7 * i),
      attention_mask: row(length, () => 1),
      token_type_ids: row(length, () => 0),
    });
    await using session = await InferenceSession.create(inHub('minilm-l6'));
    const checked = new Map([1, 2, 7, 64, 65, 511, 512].map((length) => [length, undefined]));
    // Every length takes a minute. These have each remainder of a tile, and both sides of each power of two.
    const isSampled = (length) =>
      length <= 70 || length % 29 === 0 || [128, 256, 512].some((power) => Math.abs(length - power) <= 1);
    const every = Array.from({ length: 512 }, (_, i) => i + 1);
    const lengths = process.env.HEDDLE_LARGE ? every : every.filter(isSampled);
    const compiles = await countCompiles(async () => {
      for (const length of lengths) {
        const [y] = Object.values(await session.run(feeds(length)));
        if (checked.has(length)) checked.set(length, y);
      }
    });
    expect(compiles).toBeLessThanOrEqual(5);
    const expected = await runOracle(inHub('minilm-l6'), ...[...checked.keys()].map(feeds));
    [...checked].forEach(([length, y], i) => expectWithin(1e-4, y, Object.values(expected[i])[0], `length ${length}`));
  });

  test('1,000 generated tokens take at most 4 programs, and memory for one cache', async () => {
    await using session = await InferenceSession.create(inHub('stories-260k'));
    const reference = await peer.InferenceSession.create(inHub('stories-260k'), { intraOpNumThreads: 1 });
    const allocated = hostStat('Allocated');
    let [cache, before, most] = [undefined, 0, 0];
    const compiles = await countCompiles(async () => {
      cache = await decode(session, emptyCache(session), promptOf(5));
      before = allocated.current;
      for (let i = 5; i < 1005; i++) {
        cache = await decode(session, cache, [tokenAt(i)]);
        most = Math.max(most, allocated.current);
      }
    });
    expect(compiles).toBeLessThanOrEqual(4);
    const cacheBytes = Object.values(cache.tensors).reduce((sum, { size }) => sum + 4 * size, 0);
    expect(most - before).toBeLessThan(4 * cacheBytes);
    const prompted = await decode(reference, emptyCache(session), promptOf(1004));
    expectWithin(1e-3, cache.logits, (await decode(reference, prompted, [tokenAt(1004)])).logits);
    await reference.release();
  });

  test('a past of one token needs no program of its own', async () => {
    await using session = await InferenceSession.create(inHub('stories-260k'));
    const first = await decode(session, emptyCache(session), [1]);
    const second = await decode(session, first, [403]);
    expect(await countCompiles(() => decode(session, second, [407]))).toBe(0);
    const [expected] = await runOracle(inHub('stories-260k'), feedsFor(first, [403]));
    expectWithin(1e-4, second.logits, expected.logits);
  });

  describe.each(['stories-260k', 'stories-260k-fused'])('%s', (name) => {
    test('prompts of any length share their programs', async () => {
      await using session = await InferenceSession.create(inHub(name));
      const prompt = (length) => decode(session, emptyCache(session), promptOf(length));
      for (const length of [9, 12]) await prompt(length);
      expect(await countCompiles(() => Promise.all([10, 17, 33, 100].map(prompt)))).toBe(0);
    });

    test("a token's kernels read the past once, and copy none of it", async () => {
      await using session = await InferenceSession.create(inHub(name));
      const traffic = async (length) => {
        const cache = await decode(session, emptyCache(session), promptOf(length));
        const stages = await explainModel(inHub(name), feedsFor(cache, [5]));
        const others = stages.flatMap(({ kernels = [] }) => kernels.filter(({ name }) => !/^attention/.test(name)));
        return others.reduce((sum, { bytes }) => sum + bytes, 0);
      };
      // One layer's keys alone take 128 bytes for each token. The rest is the mask.
      expect(((await traffic(400)) - (await traffic(100))) / 300).toBeLessThan(128);
    });

    test('one past may be fed twice, as in a beam search, and read afterwards', async () => {
      await using session = await InferenceSession.create(inHub(name));
      const start = async () => decode(session, await decode(session, emptyCache(session), promptOf(6)), [40]);
      const follow = async (cache, [first, second]) => decode(session, await decode(session, cache, [first]), [second]);
      const beams = [
        [100, 101],
        [200, 201],
        [300, 301],
      ];
      const shared = await start();
      const together = [
        await follow(shared, beams[0]),
        ...(await Promise.all(beams.slice(1).map((beam) => follow(shared, beam)))),
      ];
      const contents = ({ logits, tensors }) =>
        [logits, ...Object.values(tensors)].map(({ dims, data }) => [dims, data]);
      for (const [i, beam] of beams.entries())
        expect(contents(together[i])).toEqual(contents(await follow(await start(), beam)));
      expect(contents(shared)).toEqual(contents(await start()));
    });

    test('a cache that the caller changes is fed as changed, and one outlives its session', async () => {
      const session = await InferenceSession.create(inHub(name));
      const start = async () => decode(session, await decode(session, emptyCache(session), promptOf(6)), [40]);
      const [changed, kept, read] = [await start(), await start(), await start()];
      const key = 'past_key_values.0.value';
      changed.tensors[key].data.fill(0);
      const zeros = new Tensor('float32', new Float32Array(read.tensors[key].size), read.tensors[key].dims);
      const expected = await decode(session, { ...read, tensors: { ...read.tensors, [key]: zeros } }, [7]);
      expect((await decode(session, changed, [7])).logits.data).toEqual(expected.logits.data);
      const elements = read.tensors[key].data;
      await session.release();
      expect(kept.tensors[key].data).toEqual(elements);
    });
  });
});
