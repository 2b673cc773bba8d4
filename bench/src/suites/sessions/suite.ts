import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkResult } from '../../harness/check.js';
import { median } from '../../harness/statistics.js';
import type { Suite } from '../../harness/suite.js';
import { showRatio, showThreads, startTable } from '../../harness/table.js';
import { testData } from '../../harness/test-data.js';
import type { Trial } from './trial.js';

const ENGINES = ['@heddle/onnx', 'onnxruntime-node'];
const MODEL = 'minilm-l6';
const NEW_LENGTHS = 'new lengths';
const MANY_SHAPES = '5000 shapes';

function runTrial(engine: string, data: string, threads: number, kind: 'lengths' | 'shapes'): Trial {
  const args = [
    fileURLToPath(new URL('./trial.js', import.meta.url)),
    engine,
    path.join(data, 'models', MODEL, 'model.onnx'),
    String(threads),
    kind,
  ];
  return JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8' })) as Trial;
}

const asTensor = ({ samples }: Trial) =>
  ({ dtype: 'f32', shape: [samples.length], data: Float32Array.from(samples) }) as const;

export const sessions: Suite = {
  name: 'sessions',
  description: `one session that is fed ever new shapes, in a new process ("${MANY_SHAPES}" runs only by --only)`,
  cases: [NEW_LENGTHS, MANY_SHAPES],
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    const [threads = 2] = options.threads;
    if (names.includes(NEW_LENGTHS)) {
      console.log();
      const print = startTable([showThreads(threads), 'Heddle', 'onnxruntime-node', 'Ours over theirs'], 44);
      const trials: Trial[][] = ENGINES.map(() => []);
      for (let round = 0; round < options.rounds; round++) {
        for (const side of round % 2 ? [1, 0] : [0, 1])
          trials[side].push(runTrial(ENGINES[side], data, threads, 'lengths'));
        checkResult(MODEL, asTensor(trials[0][round]), asTensor(trials[1][round]));
      }
      const [ours, theirs] = trials.map((side) => median(side.map(({ passMs }) => passMs ?? NaN)));
      print(`${MODEL}: lengths 1 to 128, each new, ms`, ours.toFixed(0), theirs.toFixed(0), showRatio(ours / theirs));
    }
    if (names.includes(MANY_SHAPES) && options.only.length > 0) {
      const { residentMiB = [] } = runTrial(ENGINES[0], data, threads, 'shapes');
      console.log(
        `\nResident MiB after each 1,000 different shapes of ${MODEL}: ${residentMiB.map(Math.round).join(', ')}.`,
      );
    }
    return true;
  },
};
