// Opens pages in Chromium, on servers that last as long as the test.
import { existsSync } from 'node:fs';
import { afterAll, expect, onTestFinished, test as anyTest } from 'vitest';
import { CHROMIUM, ISOLATED, launchChromium, serve } from '../../../bench/src/harness/web.js';

const isMissing = !existsSync(CHROMIUM) && !process.env.CI;
if (isMissing) console.warn('The tests in a browser are skipped. Install Chromium, or set HEDDLE_CHROMIUM.');

export const test = anyTest.skipIf(isMissing);

/** The two kinds of page. Only the second may share memory with Workers. */
export const PAGES = [
  { kind: 'a plain page', headers: {} },
  { kind: 'an isolated page', headers: ISOLATED },
];
export { ISOLATED };

let launched;
afterAll(async () => (await launched)?.close());

/**
 * Opens a page, and lists the paths that it asks for and its warnings. The test fails if the page has an uncaught
 * error, or asks another server for anything.
 */
export async function visit(url) {
  const context = await (await (launched ??= launchChromium())).createBrowserContext();
  const page = await context.newPage();
  const [paths, warnings, faults] = [[], [], []];
  page.on('pageerror', (error) => faults.push(String(error)));
  page.on('console', (message) => message.type() === 'warn' && warnings.push(message.text()));
  page.on('request', (request) => {
    const asked = new URL(request.url());
    if (!asked.protocol.startsWith('http')) return;
    if (asked.origin === new URL(url).origin) paths.push(asked.pathname);
    else faults.push(`It asked for ${asked}.`);
  });
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return { page, paths, warnings };
}

/** Serves a site, and opens a page of it in which the exports of `module` are globals. */
export async function open(site, module) {
  const { url, close } = await serve(site);
  onTestFinished(close);
  const opened = await visit(url);
  await opened.page.evaluate(`import('${module}').then((exports) => void Object.assign(globalThis, exports))`);
  return opened;
}

/** Every element must be within `share` of the largest expected magnitude. */
export function expectClose(actual, expected, share = 1e-3) {
  expect(actual).toHaveLength(expected.length);
  const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  expect(largest(actual.map((value, i) => value - expected[i]))).toBeLessThan(share * largest(expected));
}
