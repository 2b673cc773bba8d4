import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import path from 'node:path';
import { checkResult } from '../../harness/check.js';
import { geometricMean, median } from '../../harness/statistics.js';
import type { Suite } from '../../harness/suite.js';
import { showRatio, startTable } from '../../harness/table.js';
import { testData } from '../../harness/test-data.js';
import { webJobs } from './cases.js';
import type { WebTrial } from './page.js';

const DEFAULT_ROUNDS = 3;

const asTensor = ({ rows }: WebTrial) =>
  ({ dtype: 'f32', shape: [rows.length, rows[0].length], data: Float32Array.from(rows.flat()) }) as const;

export const browser: Suite = {
  name: 'browser',
  description: 'whole jobs through transformers.js in Chromium, from import to last result, each in a new browser',
  cases: webJobs.map(({ name }) => name),
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    const { CHROMIUM } = await import('../../harness/web.js');
    if (!existsSync(CHROMIUM)) {
      console.log('Skipped. Install Chromium, or set HEDDLE_CHROMIUM.');
      return true;
    }
    const { prepareSite, runRounds } = await import('./trial.js');
    const site = await prepareSite(path.join(data, 'hub'));
    const threads = options.threads[0] ?? Math.min(availableParallelism(), 8);
    console.log();
    const print = startTable(
      ['Job', 'Heddle, s', 'onnxruntime-web, s', 'Speed ratio', 'Longest block, ms', 'Its block, ms'],
      Math.max(...names.map((name) => name.length)),
    );
    const ratios: number[] = [];
    for (const job of webJobs.filter(({ name }) => names.includes(name))) {
      try {
        const trials = await runRounds(site, job, options.chosenRounds ?? DEFAULT_ROUNDS, threads);
        trials[0].forEach((ours, i) =>
          checkResult('The result', asTensor(ours), asTensor(trials[1][i]), job.tolerance),
        );
        const medians = (key: 'seconds' | 'blockedMs'): number[] =>
          trials.map((side) => median(side.map((trial) => trial[key])));
        const [ours, theirs] = medians('seconds');
        const blocked = medians('blockedMs').map((ms) => ms.toFixed(0));
        print(job.name, ours.toFixed(2), theirs.toFixed(2), showRatio(theirs / ours), ...blocked);
        ratios.push(theirs / ours);
      } catch (error) {
        print(job.name, 'failed');
        console.error(`bench: ${job.name}: ${(error as Error).message}`);
      }
    }
    if (ratios.length > 0) print('Geometric mean', '', '', showRatio(geometricMean(ratios)));
    return ratios.length === names.length;
  },
};
