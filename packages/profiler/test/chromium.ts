// Opens reports in a real Chromium, and reads what they show.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import puppeteer from 'puppeteer-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { scratchFolder } from './helpers.js';

/* global requestAnimationFrame */

const executablePath = process.env.HEDDLE_CHROMIUM ?? '/usr/bin/chromium';
export const isMissing = !existsSync(executablePath) && !process.env.CI;
if (isMissing) console.warn('The tests of the HTML report are skipped. Install Chromium, or set HEDDLE_CHROMIUM.');

let browser;

/** Starts one Chromium for the tests of the enclosing suite. */
export function useChromium() {
  beforeAll(async () => {
    browser = await puppeteer.launch({ executablePath, pipe: true, args: ['--no-sandbox'] });
  });
  afterAll(() => browser?.close());
}

/** Opens a trace's report. The test fails if the page has an error, or asks for anything but itself. */
export async function open(trace, options, width = 1200) {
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
  await page.setViewport({ width, height: 900 });
  await page.goto(url.href);
  const drawn = () => page.evaluate(() => new Promise(requestAnimationFrame));
  await drawn();
  const canvas = async (index) => (await page.$$('canvas'))[index];
  return {
    page,
    texts: (selector) => page.$$eval(selector, (all) => all.map((each) => each.textContent)),
    rows: (selector) =>
      page.$$eval(selector, (all) => all.map((row) => [...row.cells].map((cell) => cell.textContent))),
    /** The table's rows, each as an object with the columns' titles as keys. */
    table: () =>
      page.$$eval('#totals tbody tr', (all) =>
        all.map((row) => Object.fromEntries([...row.cells].map((cell) => [cell.dataset.title, cell.textContent]))),
      ),
    /** The heading of the picked event's details, or undefined if none is picked. */
    picked: () => page.$eval('#details', (details) => details.querySelector('h2')?.textContent),
    /** How many pixels of a track are painted in full colour. */
    async pixels(track) {
      await drawn();
      return (await canvas(track)).evaluate((each) => {
        const { data } = each.getContext('2d').getImageData(0, 0, each.width, each.height);
        return data.filter((alpha, i) => i % 4 === 3 && alpha > 200).length;
      });
    },
    press: async (name) => (await page.click(`button::-p-text(${name})`), drawn()),
    /** Moves the mouse along a track's first lane, and gives the tooltip. */
    async point(track, share) {
      await drawn();
      await (await canvas(track)).scrollIntoView();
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
