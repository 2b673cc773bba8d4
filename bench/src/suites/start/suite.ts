import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { deserialize, serialize } from 'node:v8';
import { checkResult } from '../../harness/check.js';
import { geometricMean, median } from '../../harness/statistics.js';
import type { Suite } from '../../harness/suite.js';
import { showRatio, startTable } from '../../harness/table.js';
import { testData } from '../../harness/test-data.js';
import { Q8_ENCODER } from '../jobs/cases.js';
import { type ModelCase, modelCases, tokens } from '../model-cases.js';
import { readSamples } from '../samples.js';
import type { Trial } from './trial.js';

const DEFAULT_ROUNDS = 5;
const TRIAL = fileURLToPath(new URL('./trial.js', import.meta.url));
const COLUMNS = ['Model', 'No cache, ms', 'Cache, ms', 'onnxruntime-node, ms', 'No cache, share', 'Cache, share'];
const MEMORY_COLUMNS = ['No cache, peak', 'Cache, peak'];
const TIMER_COLUMNS = ['Timer late, ms', 'Its timer'];

const showWhole = (ms: number): string => ms.toFixed(0);

const ofHub = (form: string, file: string, tolerance?: number): ModelCase => ({
  name: `hub minilm-l6 ${form}`,
  model: `hub/minilm-l6/onnx/model${file}.onnx`,
  seededInputs: tokens(16),
  tolerance,
});

const cases = [
  ...modelCases.filter(({ isExtra }) => !isExtra),
  ofHub('fp32', ''),
  ofHub('fp16', '_fp16', 5e-3),
  ofHub('q8', '_quantized', Q8_ENCODER),
  ofHub('q4', '_q4'),
];

/** The medians of time, peak memory and a timer's lateness, each for no cache, a filled cache, and the peer. */
function measure(entry: ModelCase, data: string, folder: string, threads: number, rounds: number): number[][] {
  const samples = path.join(data, 'models', entry.folder ?? entry.name);
  const inputs = entry.seededInputs?.() ?? readSamples(samples, 'input');
  const model = path.resolve(data, entry.model ?? path.join(samples, 'model.onnx'));
  const [setup, out, cache] = ['setup', 'out', 'cache'].map((name) => path.join(folder, name));
  writeFileSync(setup, serialize({ model, inputs, threads }));
  const sides = [
    ['@heddle/onnx', ''],
    ['@heddle/onnx', cache],
    ['onnxruntime-node', ''],
  ];
  const start = ([engine, HEDDLE_CACHE_DIR]: string[]): Trial => {
    execFileSync(process.execPath, [TRIAL, engine, setup, out], { env: { ...process.env, HEDDLE_CACHE_DIR } });
    return deserialize(readFileSync(out)) as Trial;
  };

  start(sides[1]);
  const trials: Trial[][] = sides.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const side of round % 2 ? [2, 1, 0] : [0, 1, 2]) trials[side].push(start(sides[side]));
    trials[2][round].outputs.forEach((expected, i) => {
      for (const side of [0, 1]) checkResult(entry.name, trials[side][round].outputs[i], expected, entry.tolerance);
    });
  }
  return (['ms', 'peakMiB', 'lateMs'] as const).map((key) =>
    trials.map((side) => median(side.map((trial) => trial[key]))),
  );
}

export const start: Suite = {
  name: 'start',
  description: "from import to first result in a new process, as a share of onnxruntime-node's time and peak memory",
  cases: cases.map(({ name }) => name),
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    console.log();
    const print = startTable([...COLUMNS, ...MEMORY_COLUMNS, ...TIMER_COLUMNS], 20);
    const shares: number[][] = [];
    const folder = mkdtempSync(path.join(tmpdir(), 'heddle-start-'));
    try {
      for (const entry of cases.filter(({ name }) => names.includes(name))) {
        const [times, peaks, lateness] = measure(
          entry,
          data,
          folder,
          options.threads[0] ?? 0,
          options.chosenRounds ?? DEFAULT_ROUNDS,
        );
        shares.push([times, peaks].flatMap(([plain, cached, peer]) => [plain / peer, cached / peer]));
        const timers = [lateness[0], lateness[2]].map(showWhole);
        print(entry.name, ...times.map(showWhole), ...shares[shares.length - 1].map(showRatio), ...timers);
      }
    } finally {
      rmSync(folder, { recursive: true });
    }
    const means = shares[0].map((_, column) => geometricMean(shares.map((row) => row[column])));
    print('Geometric mean', '', '', '', ...means.map(showRatio), '', '');
    return true;
  },
};
