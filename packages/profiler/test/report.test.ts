// The HTML report, in a real Chromium.
import { currentCorrelationId } from '@heddle/hip-callbacks';
import { CachingAllocator } from '@heddle/mem-stats';
import { span, startProfile } from '@heddle/profiler';
import { describe, expect, test } from 'vitest';
import { isMissing, open, useChromium } from './chromium.js';
import { coldAndWarm, engine, MS, staged } from './engine.js';
import { startWorker } from './helpers.js';

/* global document, getSelection */

/** A profile whose first 10 ms have a `dot`, and then two `exp` of 1 ms. It lasts 20 ms or a little more. */
const kernels = () =>
  staged((at) => {
    at(engine, 'kernel', 'dot', 0, 10, { detail: 'MatMul_1, Relu_2', attributes: [5e8, 2e7] });
    at(engine, 'kernel', 'exp', 10, 11, { detail: 'Exp_3', attributes: [9e7, 1e6] });
    at(engine, 'kernel', 'exp', 11, 12, { detail: 'Exp_4', attributes: [9e7, 1e6] });
  });

describe.skipIf(isMissing)('the report', () => {
  useChromium();

  test('has a kernel table with rates and source nodes, which sorts by any column', async () => {
    const { rows, texts, press } = await open(kernels());
    expect(await texts('h2')).toContain('Kernels');
    expect(await rows('#totals tr')).toEqual([
      ['Name', 'Time', 'Share', 'Calls', 'Mean', 'p99', 'Failed', 'GFLOP/s', 'GB/s', 'Source'],
      ['dot', '10.0 ms', '83.3%', '1', '10.0 ms', '10.0 ms', '0', '50.0', '2.00', 'MatMul_1, Relu_2'],
      ['exp', '2.00 ms', '16.7%', '2', '1.00 ms', '1.00 ms', '0', '90.0', '1.00', 'Exp_3, Exp_4'],
    ]);
    const orders = [];
    for (const column of ['GFLOP/s', 'GFLOP/s', 'Name', 'Name']) {
      await press(column);
      orders.push((await texts('#totals td:first-child')).join());
    }
    expect(orders).toEqual(['exp,dot', 'dot,exp', 'dot,exp', 'exp,dot']);
  });

  test('has a timeline that zooms, moves and tells what is under the mouse', async () => {
    const trace = kernels();
    const { page, point, painted, press } = await open(trace);
    const duration = trace.end - trace.begin;
    const shareOf = (ms) => (trace.events[0].begin - trace.begin + ms * MS) / duration;
    expect(await painted(1)).toBeCloseTo((12 * MS) / duration, 1);
    expect(await point(1, shareOf(16))).toBeUndefined();
    expect(await point(1, shareOf(11.5))).toMatch(/^exp\nengine.kernel: 1.00 ms, from .*\nExp_4$/);

    await point(1, shareOf(9));
    await page.mouse.wheel({ deltaY: -200 * Math.log2(duration / (0.5 * MS)) });
    await expect.poll(() => painted(1)).toBeGreaterThan(0.99);
    expect(await point(1, 0.95)).toMatch(/^dot/);
    for (let drags = 0; drags < 5; drags++) {
      await point(1, 0.95);
      await page.mouse.down();
      await point(1, 0.35);
      await page.mouse.up();
    }
    expect(await point(1, shareOf(9))).toMatch(/Exp_3$/);

    await press('Show all');
    await page.click('#totals td::-p-text(exp)');
    expect(await painted(1)).toBeCloseTo((2 * MS) / duration, 1);
  });

  test('has a track for each thread and each stat, and what was alive at the peak', async () => {
    const worker = startWorker('second');
    using allocator = new CachingAllocator({ source: { allocate: () => ({}) } });
    using profile = startProfile();
    span('allocate', () => [allocator.allocate(3072, 'weights'), allocator.allocate(1024, 'scratch').free()]);
    await worker.ask('span', 'elsewhere');
    const { page, texts, rows, point } = await open(profile.stop());
    expect(await texts('.track > div')).toEqual([
      '',
      'main',
      'second',
      'Reserved (host)peak 2.00 MiB',
      'Allocated (host)peak 4.00 KiB',
    ]);
    expect(await point(4, 0.99)).toMatch(/^3.00 KiB at /);
    expect(await rows('#peaks tr')).toEqual([
      ['weights', '3.00 KiB', '75.0%', '1 block'],
      ['scratch', '1.00 KiB', '25.0%', '1 block'],
    ]);
    expect(await page.$eval('select', ({ value }) => value)).toBe('All events');
  });

  test('has a track for each counter, in its own unit', async () => {
    const trace = staged((at) => at(engine, 'call', 'request', 0, 1), startProfile({ runtime: true }));
    const { texts, painted } = await open(trace);
    const labels = await texts('.track > div');
    expect(new Set(trace.counters.map(({ unit }) => unit))).toEqual(new Set(['bytes', 'nanoseconds']));
    for (const { name, unit } of trace.counters) {
      const track = labels.findIndex((label) => label.startsWith(`${name}peak `));
      expect(labels[track]).toMatch(unit === 'bytes' ? /\d (.i)?B$/ : /\d .?s$/);
      // Every track marks its peak.
      expect(await painted(track)).toBeGreaterThan(0);
    }
  });

  test("keeps users' names as text, whatever they hold", async () => {
    const name = '</script></title><!--<script><img src=x onerror="document.title=1">&amp; "\u2028\\ 名';
    const worker = startWorker(name);
    using allocator = new CachingAllocator({ source: { allocate: () => ({}) } });
    using profile = startProfile();
    allocator.allocate(1, name);
    engine.scope('kernel', { label: name, detail: name, attributes: [1, 1], metadata: { name } }).end();
    await worker.ask('span', name);
    const { page, texts } = await open(profile.stop(), { title: name });
    await page.click('#totals td');
    await page.click('#picked button');
    for (const selector of [
      'h1',
      'title',
      '.track > div',
      '#peaks td',
      '#findings code',
      '#details h2',
      '#totals td:first-child',
      '#totals td:last-child',
    ]) {
      expect(await texts(selector), selector).toContain(name);
    }
    expect(await page.evaluate(() => document.images.length)).toBe(0);
  });

  test('says so when it is empty, or has lost events', async () => {
    expect(await (await open(startProfile().stop())).texts('.warning')).toEqual([
      expect.stringMatching(/^Nothing was recorded/),
    ]);
    using profile = startProfile({ limit: 20 });
    const scopes = Array.from({ length: 23 }, () => engine.scope('kernel', { async: true }));
    for (const scope of scopes) scope.end();
    expect(await (await open(profile.stop())).texts('.warning')).toEqual([
      expect.stringMatching(/^3 events and 0 memory changes were dropped/),
    ]);
  });

  test('opens with its findings, under a title that names the model, the target and the runs', async () => {
    const trace = coldAndWarm();
    const { texts } = await open(trace);
    expect(await texts('title, h1')).toEqual(['net on avx2, 3 runs', 'net on avx2, 3 runs']);
    expect(await texts('#summary + #findings p')).toEqual(trace.findings().map((text) => text.replaceAll('`', '')));
    expect(await (await open(trace, { title: 'Mine' })).texts('h1, #summary')).toEqual([
      'Mine',
      expect.stringMatching(/^net on avx2, 3 runs\. /),
    ]);
  });

  test('ranks the kernels of one warm run, as trace.kernels() does', async () => {
    const trace = coldAndWarm();
    const { page, table } = await open(trace);
    expect(await table()).toMatchObject([
      { Name: 'sort', Time: '2.00 ms', Share: '57.1%', Calls: '1' },
      { Name: 'exp', Time: '1.00 ms', Share: '28.6%', Calls: '2', Mean: '500 µs' },
      { Name: 'dot', Time: '500 µs', Share: '14.3%', Calls: '1' },
    ]);
    expect(trace.kernels().map(({ label }) => label)).toEqual(['sort', 'exp', 'dot']);
    await page.select('select', 'engine.kernel');
    expect((await table())[0]).toMatchObject({ Name: 'dot', Time: '7.00 ms', Calls: '3' });
  });

  test('gives the mean, p99 and failures of calls that overlap, and filters its rows', async () => {
    using profile = startProfile();
    for (let i = 0; i < 5; i++)
      engine.scope('call', { label: 'Flaky', detail: 'GET /users' })[i < 2 ? 'fail' : 'end']();
    const { page, table, texts } = await open(
      staged((at) => {
        for (let i = 1; i <= 200; i++) at(engine, 'call', 'request', 0, i / 10, { async: true });
      }, profile),
    );
    expect((await table()).sort((a, b) => b.Calls - a.Calls)).toMatchObject([
      { Name: 'request', Time: '20.0 ms', Calls: '200', Mean: '10.1 ms', p99: '19.8 ms', Failed: '0' },
      { Name: 'Flaky', Calls: '5', Failed: '2' },
    ]);
    expect(await texts('.warning')).toEqual(['2 calls failed, in Flaky.']);
    await page.type('input[type=search]', 'flak users');
    expect(await texts('#totals td:first-child, #footnote')).toEqual(['Flaky', '1 of 2 rows shown.']);
    await page.keyboard.type('x');
    expect(await texts('#totals td, #footnote')).toEqual(['0 of 2 rows shown.']);
  });

  test('lets the text of the table be selected', async () => {
    const { page } = await open(kernels());
    const { x, y, width, height } = await (await page.$('#totals td')).boundingBox();
    await page.mouse.move(x + 2, y + height / 2);
    await page.mouse.down();
    await page.mouse.move(x + width - 10, y + height / 2, { steps: 2 });
    await page.mouse.up();
    expect(await page.evaluate(() => [getSelection().toString(), document.querySelector('#picked').hidden])).toEqual([
      'dot',
      true,
    ]);
  });

  test('shows the events of a picked row, however brief or far away, and the pick can be undone', async () => {
    const trace = staged((at) => {
      at(engine, 'call', 'long', 0, 1);
      at(engine, 'call', 'brief', 1, 1.000001);
      at(engine, 'call', 'long', 1.000001, 20);
    });
    const { page, pixels, press, texts } = await open(trace);
    const pick = () => page.click('#totals td::-p-text(brief)');
    const all = await pixels(1);
    for (const undo of [pick, () => page.keyboard.press('Escape'), () => press('Clear')]) {
      await pick();
      expect(await texts('#picked span, tr[aria-current] td:first-child')).toEqual(['brief', 'brief: 1 event']);
      expect(await pixels(1)).toSatisfy((count) => count >= 2 * 17 && count <= 4 * 17);
      await undo();
      expect([await pixels(1), await page.$('tr[aria-current]')]).toEqual([all, null]);
    }
    await press('Zoom in');
    await pick();
    expect(await pixels(1)).toBeGreaterThanOrEqual(2 * 17);
  });

  test('draws every one of 940 events that overlap', async () => {
    const trace = staged((at) => {
      for (let i = 0; i < 940; i++) at(engine, 'call', i < 939 ? 'request' : 'last', i / 100, 20, { async: true });
    });
    const { page, pixels, texts } = await open(trace);
    const height = () => page.$eval('canvas[tabindex]', ({ clientHeight }) => clientHeight);
    expect(await texts('.warning, .track label')).toEqual([' Expand 940 lanes']);
    expect(await height()).toBeLessThan(400);
    await page.click('.track label');
    await pixels(1);
    // Expanded, the lanes are far enough apart to be counted.
    const stripes = await page.$eval('canvas[tabindex]', (canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      const isFull = (y) =>
        data.subarray(4 * canvas.width * y, 4 * canvas.width * (y + 1)).some((x, i) => i % 4 === 3 && x === 255);
      return Array.from({ length: canvas.height }, (_, y) => isFull(y) && !isFull(y + 1)).filter(Boolean).length;
    });
    expect(stripes).toBe(940);
  });

  test('follows a picked event up to its first cause, and down to all that it caused on any thread', async () => {
    const worker = startWorker('second');
    using profile = startProfile();
    const submit = (name) => span(name, () => span(`query of ${name}`, currentCorrelationId));
    const [mine] = [submit('mine'), submit('another')];
    await worker.ask('run', { causeId: mine });
    const { page, picked, pixels, press, texts } = await open(profile.stop());
    await page.click('#totals td::-p-text(jobs.run)');
    await press('Go to the slowest');
    expect(await texts('#ancestors button')).toEqual(['mine', 'query of mine']);
    await page.click('#ancestors button');
    expect(await picked()).toBe('mine');
    expect(await texts('#details h3, #effects li')).toEqual([
      'It caused 2 events on 2 threads',
      expect.stringMatching(/^query of mine span.level-1 on main, /),
      expect.stringMatching(/ jobs.run on second, /),
    ]);
    await press('Show all');
    expect(await pixels(2)).toBeGreaterThan(0);
    await page.click('#totals td::-p-text(another)');
    await press('Go to the slowest');
    await press('Show all');
    expect(await pixels(2)).toBe(0);
  });

  test('picks events with the mouse, and everything with the keyboard alone', async () => {
    const trace = kernels();
    const { page, picked, point, texts } = await open(trace);
    const keys = async (...names) => {
      for (const name of names) await page.keyboard.press(name);
    };
    await keys('Tab', 'Tab', 'Tab', 'Tab', 'Enter');
    expect(await picked()).toBe('dot');
    await keys('ArrowRight', 'ArrowRight');
    expect(await texts('#details h2, #details p')).toEqual([
      'exp',
      expect.stringMatching(/^engine.kernel on main, 1.00 ms from /),
      'Exp_4',
    ]);
    await keys('Escape');
    expect(await picked()).toBeUndefined();
    // The filter, the menu and ten headers come before the first row.
    await keys(...Array(13).fill('Tab'), 'ArrowDown', 'Enter');
    expect(await texts('#picked span')).toEqual(['exp: 2 events']);

    await point(1, (trace.events[0].begin - trace.begin + 5 * MS) / (trace.end - trace.begin));
    for (const expected of ['dot', undefined]) {
      await page.mouse.down();
      await page.mouse.up();
      expect(await picked()).toBe(expected);
    }
  });

  test('fits a window of 500 pixels, and breaks no short word', async () => {
    const { page, press } = await open(coldAndWarm(), { title: 'long'.repeat(40) }, 500);
    await page.click('#totals td');
    await press('Go to the slowest');
    const layout = await page.evaluate(() => ({
      overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
      timeline: document.querySelector('.track canvas').clientWidth,
      name: document.querySelector('#totals td').clientWidth,
      tallest: Math.max(...Array.from(document.querySelectorAll('#totals td'), ({ clientHeight }) => clientHeight)),
    }));
    expect(layout.overflow).toBe(0);
    expect(Math.min(layout.timeline, layout.name)).toBeGreaterThan(440);
    // A figure has two lines: its title and itself.
    expect(layout.tallest).toBeLessThan(40);
  });

  test('opens with a million events', { timeout: 120_000 }, async () => {
    using profile = startProfile();
    for (let i = 0; i < 1e6; i++) span(i % 4 ? 'often' : 'seldom', () => {});
    const { texts, painted } = await open(profile.stop());
    expect(await texts('#totals td[data-title=Calls]')).toEqual(expect.arrayContaining(['750,000', '250,000']));
    expect(await painted(1)).toBeGreaterThan(0);
  });
});
