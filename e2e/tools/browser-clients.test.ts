// transformers.js in Chromium, with the packed @heddle/onnx in the place of onnxruntime-web, and the example page.
import { existsSync, mkdtempSync, readdirSync } from 'node:fs';
import path from 'node:path';
import { build, preview } from 'vite';
import { describe, expect, inject, onTestFinished } from 'vitest';
import { clientSite } from '../../bench/src/suites/browser/clients.js';
import { root } from '../test/support/pack-workspaces.js';
import { install } from '../test/support/pack.js';
import { expectClose, open, PAGES, test, visit } from './support/browser.js';

/* global document, transformers */

const STORY = 'Once upon a time, there was a little girl named Lily. She loved to play outside in the park.';
const hub = path.resolve(process.env.HEDDLE_TEST_DATA ?? '', 'hub');

let site;

/** Runs `job` in a new page, and checks that `engine` made the session of the pipeline that it gives. */
async function runOn(engine, headers, job, ...args) {
  site ??= install('@heddle/onnx').then((project) => clientSite(hub, project));
  const { page, paths } = await open({ ...(await site), headers }, `/${engine}.js`);
  const done = await page.evaluateHandle(job, ...args);
  const isHeddle = engine === 'heddle';
  expect(await done.evaluate(({ pipe }) => pipe.model.sessions.model.target?.name)).toBe(isHeddle ? 'wasm' : undefined);
  expect(paths.some((name) => name.endsWith('.wasm'))).toBe(!isHeddle);
  return done.evaluate(({ result }) => result);
}

async function embed(dtype) {
  const pipe = await transformers.pipeline('feature-extraction', 'minilm-l6', { dtype });
  const options = { pooling: 'mean', normalize: true };
  const batch = await pipe(
    ['The loom lifts one thread in four, and the shuttle passes under it.', 'Grey linen'],
    options,
  );
  const single = await pipe('A quiet river runs under the old stone bridge. '.repeat(6), options);
  return { pipe, result: [...batch.tolist(), ...single.tolist()] };
}

async function tell() {
  const pipe = await transformers.pipeline('text-generation', 'stories-260k', { dtype: 'fp32' });
  const [story] = await pipe('Once upon a time', { max_new_tokens: 100, do_sample: false, add_special_tokens: true });
  return { pipe, result: story.generated_text };
}

const expected = {};

describe.for(PAGES)('transformers.js on $kind', ({ headers }) => {
  const needHub = (skip) => skip(!existsSync(hub), 'Set HEDDLE_TEST_DATA, with its hub, to run this test.');

  // One rounding tie in a quantised layer moves all that follows it.
  test.for([
    ['fp32', 1e-3],
    ['q8', 1e-2],
  ])('embeds sentences in %s as it does with onnxruntime-web', async ([dtype, share], { skip }) => {
    needHub(skip);
    const theirs = await (expected[dtype] ??= runOn('onnxruntime-web', {}, embed, dtype));
    const ours = await runOn('heddle', headers, embed, dtype);
    expect(ours.map((row) => row.length)).toEqual([384, 384, 384]);
    expectClose(ours.flat(), theirs.flat(), share);
    // The weights are seeded, so the features depend only weakly on the sentence.
    const difference = ([a, b]) => a.map((value, i) => value - b[i]);
    expectClose(difference(ours), difference(theirs), 10 * share);
  });

  test('tells the story that it tells with onnxruntime-web', async ({ skip }) => {
    needHub(skip);
    const theirs = await (expected.story ??= runOn('onnxruntime-web', {}, tell));
    expect(theirs.slice(0, STORY.length)).toBe(STORY);
    expect(await runOn('heddle', headers, tell)).toBe(theirs);
  });
});

test('the example page, built with Vite, writes a story over many frames, and shows its speed', async () => {
  const outDir = mkdtempSync(path.join(inject('packed').scratch, 'page-'));
  const config = { root: path.join(root, 'examples/story-page'), build: { outDir }, logLevel: 'error' };
  await build(config);
  expect(readdirSync(path.join(outDir, 'assets')).map(path.extname).sort()).toEqual(['.css', '.js']);
  const server = await preview({ ...config, preview: { host: '127.0.0.1', port: 0 } });
  onTestFinished(() => server.close());

  const { page } = await visit(server.resolvedUrls.local[0]);
  const textOf = (selector) => page.$eval(selector, (element) => element.textContent);
  await page.waitForSelector('button:enabled');
  expect((await textOf('#story')).slice(0, STORY.length)).toBe(STORY);
  expect(await textOf('#status')).toMatch(/^\d+ tokens, \d+ a second$/);

  await page.$eval('#opening', (input) => (input.value = 'One day, <b>Tom</b>'));
  await page.click('#varied');
  const lengths = await page.evaluate(async () => {
    const [button, story] = ['button', '#story'].map((selector) => document.querySelector(selector));
    const seen = new Set();
    button.click();
    while (button.disabled) {
      await new Promise((resolve) => setTimeout(resolve));
      seen.add(story.textContent.length);
    }
    return seen.size;
  });
  expect(lengths).toBeGreaterThan(2);
  expect(await textOf('#story')).toMatch(/^One day, <b>Tom<\/b>.{20}/s);
});
