import { CachingAllocator, declareStat } from '@heddle/mem-stats';
import { batched, type Comparison, comparisonSuite, expectEqual } from '../harness/comparisons.js';
import { seeded } from '../harness/random.js';
import type { Contender } from '../harness/timing.js';

const MIB = 2 ** 20;
const BATCH = 10_000;

const newAllocator = (): CachingAllocator<ArrayBuffer> =>
  new CachingAllocator({ source: { allocate: (size) => new ArrayBuffer(size) } });

/** An allocator with `live` blocks of 64 to 1,024 bytes, and as many holes between them. */
function fragmented(live: number) {
  const next = seeded(live);
  const sizes = Array.from({ length: 1024 }, () => 64 * (1 + Math.floor(next() * 16)));
  const allocator = newAllocator();
  const all = Array.from({ length: 2 * live }, (_, i) => allocator.allocate(sizes[i % 1024]));
  const blocks = all.filter((block, i) => i % 2 === 0 || block.free());
  const finish = (): void => {
    expectEqual(
      'Allocated',
      allocator.allocated,
      blocks.reduce((sum, block) => sum + block.size, 0),
    );
    allocator.dispose();
  };
  return { next, sizes, allocator, blocks, finish };
}

function amongLive(
  name: string,
  atMost: number | undefined,
  work: (state: ReturnType<typeof fragmented>) => Contender,
): Comparison {
  return {
    name,
    beside: 'the same among 100',
    atMost,
    prepare() {
      const [many, few] = [100_000, 100].map(fragmented);
      return { ours: work(many), theirs: work(few), finish: () => [many, few].forEach(({ finish }) => finish()) };
    },
  };
}

export const memory = comparisonSuite('mem-stats', 'exact peaks, and the caching allocator', [
  {
    name: 'stat.update, +n and -n in turn',
    beside: '64-bit Atomics.add',
    atMost: 2.5,
    prepare() {
      const stat = declareStat('Benchmark');
      const total = new BigInt64Array(new SharedArrayBuffer(8));
      return {
        ours: batched(BATCH, (count) => {
          for (let i = 0; i < count; i++) stat.update(i & 1 ? -4096 : 4096);
        }),
        theirs: batched(BATCH, (count) => {
          for (let i = 0; i < count; i++) Atomics.add(total, 0, i & 1 ? -4096n : 4096n);
        }),
        finish: () => expectEqual('Current and peak', `${stat.current} ${stat.peak}`, '0 4096'),
      };
    },
  },
  {
    name: 'allocate and free a cached 1 MiB block',
    beside: 'new Float32Array',
    atMost: 0.01,
    prepare() {
      const allocator = newAllocator();
      let last = new Float32Array(0);
      return {
        ours: batched(BATCH, (count) => {
          for (let i = 0; i < count; i++) allocator.allocate(MIB).free();
        }),
        theirs: batched(100, (count) => {
          for (let i = 0; i < count; i++) last = new Float32Array(MIB / 4);
        }),
        finish() {
          expectEqual(
            'The sizes',
            `${allocator.allocated} ${allocator.reserved} ${last.byteLength}`,
            `0 ${2 * MIB} ${MIB}`,
          );
          allocator.dispose();
        },
      };
    },
  },
  amongLive('allocate and free among 100,000 live blocks', 3, ({ allocator, sizes }) =>
    batched(BATCH, (count) => {
      for (let i = 0; i < count; i++) allocator.allocate(sizes[i & 1023]).free();
    }),
  ),
  // No goal: this one mostly measures cache misses on the blocks' handles, and their promotion by the collector.
  amongLive('replace a random one of 100,000 live blocks', undefined, ({ allocator, sizes, blocks, next }) =>
    batched(BATCH, (count) => {
      for (let i = 0; i < count; i++) {
        const at = Math.floor(next() * blocks.length);
        blocks[at].free();
        blocks[at] = allocator.allocate(sizes[i & 1023]);
      }
    }),
  ),
]);
