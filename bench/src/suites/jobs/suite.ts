import path from 'node:path';
import { checkResult } from '../../harness/check.js';
import { geometricMean, median } from '../../harness/statistics.js';
import type { Suite } from '../../harness/suite.js';
import { showRatio, startTable } from '../../harness/table.js';
import { testData } from '../../harness/test-data.js';
import { jobCases } from './cases.js';
import type { Job } from './job.js';
import type { JobEngine } from './runtime.js';
import { runTrial, type Trial, type TrialSetup } from './trial.js';

const ENGINES: readonly JobEngine[] = ['heddle', 'onnxruntime-node'];
const DEFAULT_ROUNDS = 3;

function asTensor({ rows }: Trial) {
  const data = new Float32Array(rows.length * rows[0].length);
  rows.forEach((row, i) => data.set(row, i * row.length));
  return { dtype: 'f32', shape: [rows.length, rows[0].length], data } as const;
}

/** Each engine's trials, in the order of `ENGINES`. The order of the turns reverses each round. */
async function runRounds(job: Job, rounds: number, setup: Omit<TrialSetup, 'engine' | 'job'>): Promise<Trial[][]> {
  const trials: Trial[][] = ENGINES.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const side of round % 2 ? [1, 0] : [0, 1]) {
      trials[side].push(await runTrial({ ...setup, engine: ENGINES[side], job: job.name }));
    }
    checkResult('The result', asTensor(trials[0][round]), asTensor(trials[1][round]), job.tolerance);
  }
  return trials;
}

const suiteOf = (name: string, description: string, streams: boolean): Suite => ({
  name,
  description,
  cases: jobCases.map(({ name }) => name),
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    const chosen = jobCases.filter(({ name, extra }) => names.includes(name) && (!extra || options.only.length > 0));
    const rounds = options.chosenRounds ?? DEFAULT_ROUNDS;
    console.log();
    const print = startTable(
      ['Job', 'Heddle, s', 'onnxruntime-node, s', 'Speed ratio', 'Peak MiB', 'Its peak', 'Timer late, ms', 'Its timer'],
      Math.max(...chosen.map(({ name }) => name.length)),
    );
    const ratios: number[] = [];
    let allRight = true;
    for (const job of chosen) {
      try {
        const trials = await runRounds(job, rounds, {
          hub: path.join(data, 'hub'),
          threads: options.threads[0],
          streams,
        });
        const medians = (key: 'seconds' | 'peakMiB' | 'lateMs'): number[] =>
          trials.map((side) => median(side.map((trial) => trial[key])));
        const [ours, theirs] = medians('seconds');
        const others = [...medians('peakMiB'), ...medians('lateMs')].map((figure) => figure.toFixed(0));
        print(job.name, ours.toFixed(2), theirs.toFixed(2), showRatio(theirs / ours), ...others);
        if (!job.extra) ratios.push(theirs / ours);
      } catch (error) {
        const { code, message } = error as NodeJS.ErrnoException;
        print(job.name, code === 'UNIMPLEMENTED' ? 'refused' : 'failed');
        if (code === 'UNIMPLEMENTED') continue;
        console.error(`bench: ${job.name}: ${message}`);
        allRight = false;
      }
    }
    const counted = chosen.filter(({ extra }) => !extra).length;
    if (ratios.length > 0) {
      print(`Geometric mean, ${ratios.length} of ${counted}`, '', '', showRatio(geometricMean(ratios)));
    }
    return allRight;
  },
});

export const jobs = suiteOf(
  'jobs',
  'whole jobs through transformers.js, from import to last result, each in a new process',
  true,
);
export const jobsByPath = suiteOf(
  'jobs-by-path',
  "the same jobs, with transformers.js's stream of the model turned off for both engines",
  false,
);
