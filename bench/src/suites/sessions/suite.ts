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
const MANY_SHAPES = '5000 shapes';

type Figure = [name: string, key: 'startMs' | 'peakMiB' | 'lateMs' | 'passMs'];
const starting: Figure[] = [
  ['import to first result, ms', 'startMs'],
  ['peak resident memory, MiB', 'peakMiB'],
  ['worst lateness of a timer, ms', 'lateMs'],
];
const cases: Record<string, { model: string; kind: string; figures: Figure[] }> = {
  'start minilm-l6': { model: 'minilm-l6', kind: 'start', figures: starting },
  'start resnet-50': { model: 'resnet-50', kind: 'start', figures: starting },
  'new lengths': { model: 'minilm-l6', kind: 'lengths', figures: [['lengths 1 to 128, each new, ms', 'passMs']] },
};

function runTrial(engine: string, data: string, model: string, threads: number, kind: string): Trial {
  const args = [
    fileURLToPath(new URL('./trial.js', import.meta.url)),
    engine,
    path.join(data, 'models', model, 'model.onnx'),
    String(threads),
    kind,
  ];
  return JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8' })) as Trial;
}

const asTensor = ({ samples }: Trial) =>
  ({ dtype: 'f32', shape: [samples.length], data: Float32Array.from(samples) }) as const;

export const sessions: Suite = {
  name: 'sessions',
  description: `start-up, memory and changing shapes, each in a new process ("${MANY_SHAPES}" runs only by --only)`,
  cases: [...Object.keys(cases), MANY_SHAPES],
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    const [threads = 2] = options.threads;
    console.log();
    const print = startTable([showThreads(threads), 'Heddle', 'onnxruntime-node', 'Ours over theirs'], 44);
    for (const { model, kind, figures } of names.flatMap((name) => cases[name] ?? [])) {
      const trials: Trial[][] = ENGINES.map(() => []);
      for (let round = 0; round < options.rounds; round++) {
        for (const side of round % 2 ? [1, 0] : [0, 1])
          trials[side].push(runTrial(ENGINES[side], data, model, threads, kind));
        checkResult(model, asTensor(trials[0][round]), asTensor(trials[1][round]));
      }
      for (const [name, key] of figures) {
        const [ours, theirs] = trials.map((side) => median(side.map((trial) => trial[key] ?? NaN)));
        print(`${model}: ${name}`, ours.toFixed(0), theirs.toFixed(0), showRatio(ours / theirs));
      }
    }
    if (names.includes(MANY_SHAPES) && options.only.length > 0) {
      const { residentMiB = [] } = runTrial(ENGINES[0], data, 'minilm-l6', threads, 'shapes');
      console.log(
        `\nResident MiB after each 1,000 different shapes of minilm-l6: ${residentMiB.map(Math.round).join(', ')}.`,
      );
    }
    return true;
  },
};
