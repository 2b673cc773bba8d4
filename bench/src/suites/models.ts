import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { type Engine, engineModule, type Facts, type Setup } from '../engines/engine.js';
import { drawRatios, type Series } from '../harness/chart.js';
import { checkResult } from '../harness/check.js';
import { isolate } from '../harness/isolated.js';
import { chooseTargets, fmaPeak } from '../harness/machine.js';
import { geometricMean } from '../harness/statistics.js';
import type { Suite } from '../harness/suite.js';
import { showMs, showRatio, showShare, showThreads, startTable } from '../harness/table.js';
import { testData } from '../harness/test-data.js';
import { alternate } from '../harness/timing.js';
import type { Options } from '../options.js';
import { type ModelCase, modelCases } from './model-cases.js';
import { readSamples } from './samples.js';

/** One table: every case on a target and a thread count. */
interface Column {
  readonly data: string;
  readonly target: string;
  readonly threads: number;
  readonly peer: Engine | undefined;
}

interface Measurement {
  readonly ms: number;
  readonly peerMs: number | undefined;
  readonly flops: number;
}

async function measure(
  entry: ModelCase,
  { data, target, threads, peer }: Column,
  options: Options,
): Promise<Measurement> {
  const folder = path.join(data, 'models', entry.folder ?? entry.name);
  const inputs = entry.seededInputs?.() ?? readSamples(folder, 'input');
  const setup: Setup = { model: entry.model ?? path.join(folder, 'model.onnx'), inputs, threads, target };
  const start = (engine: Engine) => isolate<Facts>(engineModule(engine), setup);
  using ours = await start('heddle');
  using theirs = peer && (await start(peer));

  // Leaving a peer out saves its turns, never the check.
  let expected = theirs?.facts.outputs ?? (entry.isExtra ? [] : readSamples(folder, 'output'));
  if (expected.length === 0) {
    using oracle = await start('onnxruntime-node');
    expected = oracle.facts.outputs;
  }
  expected.forEach((output, i) => checkResult(`Output ${i}`, ours.facts.outputs[i], output, entry.tolerance));

  const [ms, peerMs] = await alternate(theirs ? [ours, theirs] : [ours], options);
  return { ms, peerMs, flops: ours.facts.flops ?? 0 };
}

async function printColumn(
  chosen: readonly ModelCase[],
  column: Column,
  options: Options,
): Promise<Series & { sound: boolean }> {
  const { target, threads, peer } = column;
  const cases = chosen.filter(({ isExtra }) => !isExtra || target !== 'wasm');
  const peak = fmaPeak(target);
  console.log(`\n${target}, ${showThreads(threads)}. FMA peak: ${peak.toFixed(1)} GFLOP/s a thread.\n`);
  const beside = (...cells: string[]): string[] => (peer ? cells : []);
  const print = startTable(['Case', 'Heddle, ms', ...beside(`${peer}, ms`, 'Speed ratio'), 'Share of peak'], 24);
  const ratios = new Map<string, number>();
  const shares: number[] = [];
  const notes: string[] = [];
  let sound = true;
  for (const entry of cases) {
    const label = `${entry.name}${entry.seededInputs ? ' *' : ''}${entry.isExtra ? ' †' : ''}`;
    try {
      const { ms, peerMs = NaN, flops } = await measure(entry, column, options);
      const share = flops / (ms * 1e6 * peak * threads);
      if (!entry.isExtra) {
        ratios.set(entry.name, peerMs / ms);
        shares.push(share);
      }
      print(label, showMs(ms), ...beside(showMs(peerMs), showRatio(peerMs / ms)), showShare(share));
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      sound &&= code === 'UNIMPLEMENTED';
      print(label, code === 'UNIMPLEMENTED' ? 'cannot run' : 'FAILED');
      notes.push(`${entry.name}: ${message.replace(/^Cannot load the model .*?\.onnx: /, '')}`);
    }
  }
  if (ratios.size > 0) {
    const means = [...beside('', showRatio(geometricMean([...ratios.values()]))), showShare(geometricMean(shares))];
    print(`Geometric mean, ${ratios.size} of ${cases.filter(({ isExtra }) => !isExtra).length}`, '', ...means);
  }
  if (cases.some((entry) => entry.isExtra)) notes.unshift('† Not in the mean.');
  if (cases.some((entry) => entry.seededInputs))
    notes.unshift('* A real architecture with seeded, not trained, weights.');
  if (notes.length > 0) console.log(`\n${notes.join('\n')}`);
  return { name: `${target}, ${showThreads(threads)}, beside ${peer}`, ratios: peer ? ratios : new Map(), sound };
}

export const models: Suite = {
  name: 'models',
  description: 'whole ONNX models through session.run(), beside onnxruntime',
  cases: modelCases.map(({ name }) => name),
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    const cases = modelCases.filter(({ name }) => names.includes(name));
    const columns = [];
    for (const target of chooseTargets(options.targets, ['native', 'wasm'])) {
      const rival = target === 'wasm' ? 'onnxruntime-web' : 'onnxruntime-node';
      const peer = options.without.includes(rival) ? undefined : rival;
      for (const threads of options.threads.length > 0 ? options.threads : target === 'wasm' ? [1] : [1, 2]) {
        columns.push(await printColumn(cases, { data, target, threads, peer }, options));
      }
    }
    if (options.chart)
      writeFileSync(options.chart, drawRatios("Heddle's speed over its peer's (longer is better)", columns));
    return columns.every(({ sound }) => sound);
  },
};
