import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { type Engine, engineModule, type Facts, type Setup } from '../engines/engine.js';
import { findOpenVino, NO_OPENVINO } from '../engines/find-openvino.js';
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
  /** Where the models' own folders are. */
  readonly data: string;
  readonly target: string;
  readonly threads: number;
  readonly peers: readonly Engine[];
}

interface Measurement {
  readonly ms: number;
  readonly peersMs: readonly number[];
  readonly flops: number;
}

async function measure(
  entry: ModelCase,
  { data, target, threads, peers }: Column,
  options: Options,
): Promise<Measurement> {
  const folder = path.join(data, entry.folder ?? entry.name);
  const inputs = entry.seededInputs?.() ?? readSamples(folder, 'input');
  const setup: Setup = { model: entry.model ?? path.join(folder, 'model.onnx'), inputs, threads, target };
  const start = (engine: Engine) =>
    isolate<Facts>(engineModule(engine), setup, engine === 'openvino' ? findOpenVino()?.env : undefined);
  using ours = await start('heddle');
  using first = peers.length > 0 ? await start(peers[0]) : undefined;
  // OpenVINO cannot convert every model, and it rounds a quantised one in its own way.
  using second = peers.length > 1 && !entry.isExtra ? await start(peers[1]).catch(() => undefined) : undefined;
  const sides = [ours, first, second].filter((side) => side !== undefined);

  // A peer that `--without` names is not timed, but the results are still checked.
  let expected = first?.facts.outputs ?? (entry.isExtra ? [] : readSamples(folder, 'output'));
  if (expected.length === 0) {
    using oracle = await start('onnxruntime-node');
    expected = oracle.facts.outputs;
  }
  for (const { facts } of sides) {
    expected.forEach((output, i) => checkResult(`Output ${i}`, facts.outputs[i], output, entry.tolerance));
  }

  const [ms, ...peersMs] = await alternate(sides, options);
  return { ms, peersMs, flops: ours.facts.flops ?? 0 };
}

async function printColumn(
  chosen: readonly ModelCase[],
  column: Column,
  options: Options,
): Promise<Series & { sound: boolean }> {
  const { target, threads, peers } = column;
  const cases = chosen.filter(({ isExtra }) => !isExtra || target !== 'wasm');
  const peak = fmaPeak(target);
  console.log(`\n${target}, ${showThreads(threads)}. FMA peak: ${peak.toFixed(1)} GFLOP/s a thread.\n`);
  const beside = (...cells: string[]): string[] => (peers.length > 0 ? cells : []);
  const titles = peers.map((peer) => `${peer}, ms`);
  const print = startTable(['Case', 'Heddle, ms', ...beside(...titles, 'Speed ratio'), 'Share of peak'], 24);
  const ratios = new Map<string, number>();
  const shares: number[] = [];
  const notes: string[] = [];
  let sound = true;
  for (const entry of cases) {
    const label = `${entry.name}${entry.seededInputs ? ' *' : ''}${entry.isExtra ? ' †' : ''}`;
    try {
      const { ms, peersMs, flops } = await measure(entry, column, options);
      const ratio = Math.min(...peersMs) / ms;
      const share = flops / (ms * 1e6 * peak * threads);
      if (!entry.isExtra) {
        ratios.set(entry.name, ratio);
        if (share > 0) shares.push(share);
      }
      const times = peers.map((_, i) => (i < peersMs.length ? showMs(peersMs[i]) : 'not run'));
      print(label, showMs(ms), ...beside(...times, showRatio(ratio)), showShare(share));
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      sound &&= code === 'UNIMPLEMENTED';
      print(label, code === 'UNIMPLEMENTED' ? 'cannot run' : 'FAILED');
      notes.push(`${entry.name}: ${message.replace(/^Cannot load the model .*?\.onnx: /, '')}`);
    }
  }
  if (ratios.size > 0) {
    const means = [
      ...beside(...peers.map(() => ''), showRatio(geometricMean([...ratios.values()]))),
      showShare(geometricMean(shares)),
    ];
    print(`Geometric mean, ${ratios.size} of ${cases.filter(({ isExtra }) => !isExtra).length}`, '', ...means);
  }
  if (cases.some((entry) => entry.isExtra)) notes.unshift('† Not in the mean.');
  if (cases.some((entry) => entry.seededInputs))
    notes.unshift('* A real architecture with seeded, not trained, weights.');
  if (notes.length > 0) console.log(`\n${notes.join('\n')}`);
  return {
    name: `${target}, ${showThreads(threads)}, beside ${peers.join(' or ')}`,
    ratios: peers.length > 0 ? ratios : new Map(),
    sound,
  };
}

/** Prints a table for each target and thread count, and returns whether every result was right. */
async function compare(
  cases: readonly ModelCase[],
  data: string,
  defaultTargets: string[],
  nativePeers: readonly Engine[],
  options: Options,
): Promise<boolean> {
  const columns = [];
  for (const target of chooseTargets(options.targets, defaultTargets)) {
    const rivals = target === 'wasm' ? (['onnxruntime-web'] as const) : nativePeers;
    const peers = rivals.filter((peer) => !options.without.includes(peer));
    for (const threads of options.threads.length > 0 ? options.threads : target === 'wasm' ? [1] : [1, 2]) {
      columns.push(await printColumn(cases, { data, target, threads, peers }, options));
    }
  }
  if (options.chart)
    writeFileSync(options.chart, drawRatios("Heddle's speed over its peer's (longer is better)", columns));
  return columns.every(({ sound }) => sound);
}

export const models: Suite = {
  name: 'models',
  description: 'whole ONNX models through session.run(), beside the faster of onnxruntime and OpenVINO',
  cases: modelCases.map(({ name }) => name),
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    if (!findOpenVino() && !options.without.includes('openvino')) console.log(`\n${NO_OPENVINO}`);
    const native: Engine[] = findOpenVino() ? ['onnxruntime-node', 'openvino'] : ['onnxruntime-node'];
    const cases = modelCases.filter(({ name }) => names.includes(name));
    return compare(cases, path.join(data, 'models'), ['native', 'wasm'], native, options);
  },
};

const varietyFolder = path.join(process.env.HEDDLE_TEST_DATA ?? '', 'variety');

export const variety: Suite = {
  name: 'variety',
  description: 'the same for every model in $HEDDLE_TEST_DATA/variety, beside onnxruntime',
  cases: existsSync(varietyFolder) ? readdirSync(varietyFolder) : [],
  async run(names, options) {
    if (names.length > 0)
      return compare(
        names.map((name) => ({ name })),
        varietyFolder,
        ['native'],
        ['onnxruntime-node'],
        options,
      );
    console.log('\nSkipped: `variety` has no models. bench/README.md says how to make them.');
    return true;
  },
};
