import path from 'node:path';
import { build } from 'esbuild';
import { ISOLATED, launchChromium, serve, type Site } from '../../harness/web.js';
import type { WebJob } from './cases.js';
import { clientSite, type WebEngine } from './clients.js';
import type * as Page from './page.js';

const ENGINES: readonly WebEngine[] = ['heddle', 'onnxruntime-web'];

export async function prepareSite(hub: string): Promise<Site> {
  const { files, folders } = await clientSite(hub);
  const entryPoints = [path.join(import.meta.dirname, 'page.js')];
  const { outputFiles } = await build({ entryPoints, bundle: true, format: 'esm', write: false });
  return { files: { ...files, '/page.js': outputFiles[0].contents }, folders };
}

/** Does a job once in a new browser, which has nothing in its caches. */
async function runTrial(url: string, ...setup: Parameters<typeof Page.measure>): Promise<Page.WebTrial> {
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.goto(url);
    // A browser goes on starting up after its first page has loaded.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const measure = async (module: string, args: typeof setup) =>
      ((await import(module)) as typeof Page).measure(...args);
    return await page.evaluate(measure, '/page.js', setup);
  } finally {
    await browser.close();
  }
}

/** Heddle's trials, and the peer's. The order of the turns reverses each round. */
export async function runRounds(site: Site, job: WebJob, rounds: number, threads: number): Promise<Page.WebTrial[][]> {
  const { url, close } = await serve({ ...site, headers: job.isIsolated ? ISOLATED : {} });
  const trials: Page.WebTrial[][] = ENGINES.map(() => []);
  try {
    for (let round = 0; round < rounds; round++)
      for (const side of round % 2 ? [1, 0] : [0, 1])
        trials[side].push(await runTrial(url, ENGINES[side], job.name, job.isIsolated ? threads : 1));
    return trials;
  } finally {
    close();
  }
}
