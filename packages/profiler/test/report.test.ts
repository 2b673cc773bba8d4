// The HTML report, in a real Chromium.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { defineDomain } from '@heddle/hip-callbacks';
import { CachingAllocator } from '@heddle/mem-stats';
import { nowNs } from '@heddle/per-thread';
import { span, startProfile } from '@heddle/profiler';
import puppeteer from 'puppeteer-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { scratchFolder, startWorker } from './helpers.js';

/* global document, requestAnimationFrame */

const executablePath = process.env.HEDDLE_CHROMIUM ?? '/usr/bin/chromium';
const isMissing = !existsSync(executablePath) && !process.env.CI;
if (isMissing) console.warn('The tests of the HTML report are skipped. Install Chromium, or set HEDDLE_CHROMIUM.');

const engine = defineDomain('engine', ['kernel'], { attributes: { kernel: ['flops', 'bytes'] } });
const MS = 1e6;

let browser;

/** Opens a trace's report. The test fails if the page has an error, or asks for anything but itself. */
async function open(trace, options) {
  const url = pathToFileURL(path.join(scratchFolder(), 'my réport.html'));
  await trace.writeHtml(url, options);
  const page = await browser.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()));
  page.on('request', (request) => request.url() === url.href || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.setViewport({ width: 1200, height: 900 });
  await page.goto(url.href);
  const drawn = () => page.evaluate(() => new Promise(requestAnimationFrame));
  await drawn();
  const canvas = async (index) => (await page.$$('canvas'))[index];
  return {
    page,
    texts: (selector) => page.$$eval(selector, (all) => all.map((each) => each.textContent)),
    rows: (selector) =>
      page.$$eval(selector, (all) => all.map((row) => [...row.cells].map((cell) => cell.textContent))),
    press: async (name) => (await page.click(`button::-p-text(${name})`), drawn()),
    /** Moves the mouse along a track's first lane, and gives the tooltip. */
    async point(track, share) {
      await drawn();
      const { x, y, width } = await (await canvas(track)).boundingBox();
      await page.mouse.move(x + share * width, y + 8);
      return page.$eval('#tooltip', ({ hidden, textContent }) => (hidden ? undefined : textContent));
    },
    /** The share of a track's width that its first lane has painted. */
    async painted(track) {
      await drawn();
      return (await canvas(track)).evaluate((each) => {
        const { data } = each.getContext('2d').getImageData(0, 2, each.width, 1);
        return data.filter((alpha, i) => i % 4 === 3 && alpha > 200).length / each.width;
      });
    },
  };
}

/** A profile whose first 10 ms have a `dot`, and then two `exp` of 1 ms. It lasts 20 ms or a little more. */
function kernels() {
  using profile = startProfile();
  const start = nowNs();
  while (nowNs() < start + 20 * MS);
  const report = (label, from, to, detail, attributes) =>
    engine.report('kernel', {
      label,
      detail,
      attributes,
      begin: start + from * MS,
      end: start + to * MS,
      async: false,
    });
  report('dot', 0, 10, 'MatMul_1, Relu_2', [5e8, 2e7]);
  report('exp', 10, 11, 'Exp_3', [9e7, 1e6]);
  report('exp', 11, 12, 'Exp_4', [9e7, 1e6]);
  return profile.stop();
}

describe.skipIf(isMissing)('the report', () => {
  beforeAll(async () => {
    browser = await puppeteer.launch({ executablePath, pipe: true, args: ['--no-sandbox'] });
  });
  afterAll(() => browser?.close());

  test('has a kernel table with rates and source nodes, which sorts by any column', async () => {
    const { rows, texts, press } = await open(kernels());
    expect(await texts('h2')).toContain('Kernels');
    expect(await rows('#totals tr')).toEqual([
      ['Time', 'Share', 'Calls', 'GFLOP/s', 'GB/s', 'Name', 'Source nodes'],
      ['10.0 ms', '83.3%', '1', '50.0', '2.00', 'dot', 'MatMul_1, Relu_2'],
      ['2.00 ms', '16.7%', '2', '90.0', '1.00', 'exp', 'Exp_3, Exp_4'],
    ]);
    const orders = [];
    for (const column of ['GFLOP/s', 'GFLOP/s', 'Name', 'Name']) {
      await press(column);
      orders.push((await texts('#totals td:nth-child(6)')).join());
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
    expect(await page.$eval('select', ({ value }) => value)).toBe('span.level-1');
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
    for (const selector of [
      'h1',
      'title',
      '.track > div',
      '#peaks td',
      '#totals td:nth-child(6)',
      '#totals td:nth-child(7)',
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
      expect.stringMatching(/^8 events overlap too many others/),
    ]);
  });

  test('opens with a million events', { timeout: 120_000 }, async () => {
    using profile = startProfile();
    for (let i = 0; i < 1e6; i++) span(i % 4 ? 'often' : 'seldom', () => {});
    const { texts, painted } = await open(profile.stop());
    expect(await texts('#totals td:nth-child(3)')).toEqual(expect.arrayContaining(['750,000', '250,000']));
    expect(await painted(1)).toBeGreaterThan(0);
  });
});
