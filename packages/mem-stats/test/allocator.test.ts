import { CachingAllocator, declareStat, hostStat } from '@heddle/mem-stats';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { spawn } from './fixtures/threads.js';

let made = 0;

/** An allocator with its own stats, over a source of addresses that starts at 0 and holds `capacity` bytes. */
function setUp({ capacity = Infinity, ...options } = {}) {
  const stats = { allocated: declareStat(`Allocated ${++made}`), reserved: declareStat(`Reserved ${made}`) };
  return { stats, ...setUpWith(capacity, { stats, ...options }) };
}

function setUpWith(capacity, options) {
  const held = new Map();
  const asked = [];
  let top = 0;
  const source = {
    allocate(size) {
      asked.push(size);
      if (sum(held.values()) + size > capacity) return undefined;
      held.set(top, size);
      return (top += size) - size;
    },
    free(chunk, size) {
      expect(held.get(chunk)).toBe(size);
      held.delete(chunk);
    },
  };
  const allocator = new CachingAllocator({ source, alignment: 256, chunkSize: 1024, ...options });
  return { allocator, held, asked, figures: () => [options.stats.allocated.current, options.stats.reserved.current] };
}

const sum = (values) => [...values].reduce((a, b) => a + b, 0);

describe('accounting', () => {
  test('Allocated counts rounded blocks, and Reserved what was taken from the source', () => {
    const { allocator, figures, stats, held } = setUp();
    const steps = [];
    const blocks = [100, 600, 1].map((bytes) => {
      const block = allocator.allocate(bytes);
      steps.push(figures());
      return block;
    });
    for (const block of blocks) block.free();
    steps.push(figures());
    expect(allocator.release()).toBe(2048);
    expect([...steps, figures()].join(' ')).toBe('256,1024 1024,1024 1280,2048 0,2048 0,0');
    expect([stats.allocated.peak, stats.reserved.peak, held.size]).toEqual([1280, 2048, 0]);
  });

  test("by default it counts on the host, and a dead thread's allocator counts no more", async () => {
    const thread = spawn();
    await thread.run(({ CachingAllocator }) => {
      const source = { allocate: (size) => new ArrayBuffer(size) };
      new CachingAllocator({ source, chunkSize: 1024 }).allocate(100);
      new CachingAllocator({ source, chunkSize: 4096, releaseOnExit: false }).allocate(1);
    });
    const figures = () => [hostStat('Allocated').current, hostStat('Reserved').current];
    expect(figures()).toEqual([192, 5120]);
    await thread.kill();
    expect(figures()).toEqual([64, 4096]);
  });

  test('10,000 cycles reuse one block', () => {
    const { allocator, asked, figures } = setUp();
    const places = new Set();
    for (let i = 0; i < 10_000; i++) {
      using block = allocator.allocate(300);
      places.add(block.chunk + block.offset);
    }
    expect([[...places], asked, figures()]).toEqual([[0], [1024], [0, 1024]]);
  });

  test('sizes and offsets past 4 GiB are exact', () => {
    const { allocator, figures } = setUp({ chunkSize: 2 ** 33 });
    allocator.allocate(2 ** 32 + 1);
    expect(allocator.allocate(0)).toMatchObject({ offset: 2 ** 32 + 256, size: 256, requested: 0 });
    expect(figures()).toEqual([2 ** 32 + 512, 2 ** 33]);
  });

  test('dispose() returns everything, and ends its use', () => {
    const { allocator, figures, held } = setUp();
    const blocks = [1, 300, 1, 2000].map((bytes) => allocator.allocate(bytes));
    blocks[1].free();
    allocator.dispose();
    blocks[0].free();
    expect([figures(), held.size, blocks[2].freed]).toEqual([[0, 0], 0, true]);
    expect(() => allocator.allocate(1)).toThrow(/disposed/);
  });
});

describe('running out', () => {
  test.each([{ limit: 2048 }, { capacity: 2048 }])(
    'with %j it releases idle chunks, then fails and stays usable',
    (bound) => {
      const { allocator, figures } = setUp(bound);
      for (const block of [allocator.allocate(1024), allocator.allocate(1024)]) block.free();
      allocator.allocate(2048).free();
      const kept = allocator.allocate(1200);
      expect(() => allocator.allocate(1000, 'weights')).toThrow(
        expect.objectContaining({
          code: 'RESOURCE_EXHAUSTED',
          message: expect.stringMatching(
            /1000 bytes for 'weights'.* 1280 .*allocated, 2048 .*reserved.*free block has 768/,
          ),
        }),
      );
      expect(figures()).toEqual([1280, 2048]);
      kept.free();
      expect(allocator.allocate(1000).size).toBe(1024);
    },
  );

  test('it retries once, for no more than the block needs', () => {
    const { allocator, asked } = setUp({ capacity: 512 });
    allocator.allocate(500);
    expect(() => allocator.allocate(1)).toThrow(/source has no more/);
    expect(asked).toEqual([1024, 512, 1024, 256]);
  });

  test('a limit below the chunk size can be used in full', () => {
    const { allocator, asked } = setUp({ limit: 600 });
    expect([allocator.allocate(1).offset, allocator.allocate(1).offset, asked]).toEqual([0, 256, [512]]);
  });

  test("a source's RangeError is a refusal, and its other errors come through", () => {
    const real = new CachingAllocator({ source: { allocate: (size) => new ArrayBuffer(size) } });
    expect(() => real.allocate(2 ** 52)).toThrow(
      expect.objectContaining({ code: 'RESOURCE_EXHAUSTED', cause: expect.any(RangeError) }),
    );
    const broken = new CachingAllocator({ source: { allocate: () => JSON.parse('{') } });
    expect(() => broken.allocate(1)).toThrow(SyntaxError);
  });

  test('a chunk that the source fails to take back stays usable', () => {
    const { allocator, figures } = setUp({ source: { allocate: () => 0, free: () => JSON.parse('{') } });
    allocator.allocate(1).free();
    expect(() => allocator.release()).toThrow(SyntaxError);
    allocator.allocate(1024);
    expect(figures()).toEqual([1024, 1024]);
  });
});

describe('misuse', () => {
  test('a double free or a foreign block is an error and changes nothing', () => {
    const { allocator, figures } = setUp();
    const stale = allocator.allocate(1, 'stale');
    stale.free();
    const successor = allocator.allocate(1);
    const before = [allocator.snapshot(), figures()];
    expect(() => stale.free()).toThrow(/'stale' has already been freed/);
    stale[Symbol.dispose]();
    for (const foreign of [setUp().allocator.allocate(1), { ...successor }, undefined]) {
      expect(() => allocator.free(foreign)).toThrow(/not a block of this allocator/);
    }
    expect([allocator.snapshot(), figures()]).toEqual(before);
  });

  test('bad sizes and options are refused by name', () => {
    for (const bytes of [-1, 0.5, NaN, '8', 8n])
      expect(() => setUp().allocator.allocate(bytes)).toThrow(/whole number/);
    const bad = [
      { source: {} },
      { alignment: 48 },
      { alignment: 0 },
      { chunkSize: 0 },
      { limit: -1 },
      { history: 0.5 },
    ];
    for (const options of bad) expect(() => setUp(options)).toThrow(`allocator's ${Object.keys(options)[0]}`);
  });
});

describe('inspection', () => {
  test('a snapshot lists chunks and labelled blocks', () => {
    const { allocator } = setUp();
    const first = allocator.allocate(10, 'a');
    allocator.allocate(300, 'b');
    first.free();
    const free = { size: 256, free: true, requested: 0, label: undefined };
    const used = { offset: 256, size: 512, free: false, requested: 300, label: 'b' };
    expect(allocator.snapshot()).toEqual({
      allocated: 512,
      reserved: 1024,
      chunks: [{ chunk: 0, size: 1024, blocks: [{ offset: 0, ...free }, used, { offset: 768, ...free }] }],
    });
  });

  test('a bounded history tells what was alive at a peak that it has long forgotten', () => {
    const { allocator } = setUp({ history: 3 });
    allocator.allocate(1, 'early').free();
    const [big] = [allocator.allocate(700, 'big'), allocator.allocate(1, 'kept')];
    big.free();
    for (const label of 'xyz') allocator.allocate(1, label).free();
    const { events, dropped, peak } = allocator.history();
    expect(events.map(({ action, label }) => `${action} ${label}`)).toEqual(['free y', 'allocate z', 'free z']);
    expect([dropped, peak.allocated, peak.blocks.map(({ label }) => label)]).toEqual([9, 1024, ['big', 'kept']]);
    expect(() => setUp().allocator.history()).toThrow(/no history/);
  });
});

test('random sequences agree with a model: best fit, no overlap, and the same figures', () => {
  const { stats } = setUp();
  const step = fc.oneof(
    { weight: 10, arbitrary: fc.record({ allocate: fc.oneof(fc.nat(100), fc.nat(700)) }) },
    { weight: 8, arbitrary: fc.record({ free: fc.nat() }) },
    { weight: 1, arbitrary: fc.constant({ release: true }) },
  );
  const agrees = (steps, limit) => {
    const { allocator, held, figures } = setUpWith(Infinity, {
      stats,
      alignment: 16,
      chunkSize: 512,
      limit,
      history: 1,
    });
    const live = [];
    let peak = [];
    const bytesOf = (blocks) => sum(blocks.map(({ size }) => size));
    // The model knows only the chunks that the source lent and the live blocks. What lies between them is free.
    const gaps = () =>
      [...held].flatMap(([chunk, size]) => {
        const inside = live.filter((block) => block.chunk === chunk).sort((a, b) => a.offset - b.offset);
        const starts = [0, ...inside.map((block) => block.offset + block.size)];
        return starts.map((offset, i) => ({ chunk, offset, size: (inside[i]?.offset ?? size) - offset }));
      });
    using _ = allocator;
    for (const { allocate, free, release } of steps) {
      if (release) {
        allocator.release();
        expect(new Set(held.keys())).toEqual(new Set(live.map(({ chunk }) => chunk)));
      } else if (free !== undefined) {
        live.splice(free % live.length, 1)[0]?.free();
      } else {
        const size = Math.ceil(Math.max(allocate, 1) / 16) * 16;
        const fits = gaps().filter((gap) => gap.size >= size);
        const busy = sum([...new Set(live.map(({ chunk }) => chunk))].map((chunk) => held.get(chunk)));
        if (fits.length === 0 && busy + size > limit) {
          expect(() => allocator.allocate(allocate)).toThrow(/limit/);
        } else {
          const block = allocator.allocate(allocate);
          const gap = fits.find(({ chunk, offset }) => chunk === block.chunk && offset === block.offset);
          expect([block.size, gap?.size ?? Infinity]).toEqual([size, Math.min(...fits.map((fit) => fit.size))]);
          live.push(block);
          if (bytesOf(live) > bytesOf(peak)) peak = [...live];
        }
      }
      const { chunks } = allocator.snapshot();
      const listed = chunks.flatMap(({ blocks }) => blocks);
      expect(gaps().every((gap) => gap.size >= 0)).toBe(true);
      expect(listed.filter((block) => block.free).length).toBe(gaps().filter((gap) => gap.size > 0).length);
      expect(figures()).toEqual([bytesOf(live), sum(held.values())]);
      expect([allocator.allocated, allocator.reserved]).toEqual(figures());
      expect([bytesOf(chunks), bytesOf(listed)]).toEqual([allocator.reserved, allocator.reserved]);
      expect(allocator.reserved).toBeLessThanOrEqual(limit);
    }
    expect(allocator.history().peak.blocks.map(({ size }) => size)).toEqual(peak.map(({ size }) => size));
  };
  const limits = fc.constantFrom(Infinity, 2048, 3008);
  fc.assert(fc.property(fc.array(step, { maxLength: 150, size: 'max' }), limits, agrees), { seed: 7, numRuns: 100 });
});
