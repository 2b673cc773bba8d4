import { checkResult } from '../../harness/check.js';
import { isolate, type Isolated } from '../../harness/isolated.js';
import { chooseTargets, fmaPeak } from '../../harness/machine.js';
import type { Suite } from '../../harness/suite.js';
import { showDuration, showRatio, showShare, showThreads, startTable } from '../../harness/table.js';
import { alternate } from '../../harness/timing.js';
import type { Options } from '../../options.js';
import type { Figures, KernelCase, Footprint } from './case.js';
import { kernelCases } from './cases.js';
import type { KernelFacts, KernelSetup } from './contenders.js';

type Engine = KernelSetup['engine'];

/** One table: every case on a target and a thread count. */
interface Column {
  readonly target: string;
  readonly threads: number;
  readonly peers: readonly Engine[];
}

const CONTENDERS = new URL('./contenders.js', import.meta.url);
/** A larger product takes WebAssembly so long that it would double the suite's time. */
const MOST_WASM_FLOPS = 2 * 1024 ** 3;

const onnxruntimeFor = (target: string): Engine => (target === 'wasm' ? 'onnxruntime-web' : 'onnxruntime-node');

async function measure(entry: KernelCase, { target, threads, peers }: Column, options: Options): Promise<Figures> {
  const oracle = onnxruntimeFor(target);
  const timed: Engine[] = ['heddle', ...peers.filter((peer) => peer !== 'xnnpack' || entry.xnnpack)];
  if (entry.baseline) timed.push('baseline');

  // A peer that `--without` names is not timed, but the results are still checked.
  const started = new Map<Engine, Isolated<KernelFacts>>();
  const starts = [...new Set([...timed, oracle])].map(async (engine) => {
    const setup: KernelSetup = { name: entry.name, engine, target, threads };
    started.set(engine, await isolate(CONTENDERS, setup));
  });
  try {
    await Promise.all(starts);
    const side = (engine: Engine) => started.get(engine) as Isolated<KernelFacts>;
    for (const [engine, { facts }] of started) {
      if (!facts.outputs || engine === oracle) continue;
      side(oracle).facts.outputs?.forEach((y, i) => checkResult(`Output ${i} of ${engine}`, facts.outputs?.[i], y));
    }
    const times = await alternate(timed.map(side), options);
    const [ms, onnxMs, xnnpackMs, baselineMs] = (['heddle', oracle, 'xnnpack', 'baseline'] as const).map(
      (engine) => times[timed.indexOf(engine)],
    );
    const baselineFootprint = started.get('baseline')?.facts.footprint;
    return {
      ms,
      onnxMs,
      xnnpackMs,
      baselineMs,
      footprint: side('heddle').facts.footprint as Footprint,
      baselineFootprint,
    };
  } finally {
    await Promise.allSettled(starts);
    for (const contender of started.values()) contender[Symbol.dispose]();
  }
}

async function printColumn(cases: readonly KernelCase[], column: Column, options: Options): Promise<boolean> {
  const { target, threads, peers } = column;
  const peak = fmaPeak(target);
  console.log(`\n${target}, ${showThreads(threads)}. FMA peak: ${peak.toFixed(1)} GFLOP/s a thread.\n`);
  const headings = ['Case', 'Heddle', 'GFLOP/s', 'Of peak', ...peers.flatMap((peer) => [peer, 'Ratio']), 'Goals'];
  const print = startTable(headings, Math.max(...cases.map(({ name }) => name.length)));
  const notes: string[] = [];
  for (const entry of cases) {
    try {
      const figures = await measure(entry, column, options);
      const { ms, onnxMs, xnnpackMs } = figures;
      const rate = entry.flops && entry.flops / ms / 1e6;
      const share = rate && rate / (peak * threads);
      const beside = peers.flatMap((peer) => {
        const theirs = peer === 'xnnpack' ? xnnpackMs : onnxMs;
        return theirs === undefined ? ['', ''] : [showDuration(theirs), showRatio(theirs / ms)];
      });
      const goals = (target === 'wasm' ? (entry.wasmGoals ?? []) : entry.goals).flatMap(
        (goal) => goal({ ...figures, share }) ?? [],
      );
      // A goal that is met is spelt out only where the other columns do not show its figures.
      const shown = goals.filter(({ met }) => entry.baseline || !met);
      const verdict = shown.map(({ text, met }) => `${met ? 'met' : 'MISSED'} ${text}`).join('; ');
      const speed = rate && share ? [rate.toFixed(1), showShare(share)] : ['', ''];
      print(entry.name, showDuration(ms), ...speed, ...beside, verdict || (goals.length > 0 ? 'met' : ''));
    } catch (error) {
      print(entry.name, 'FAILED');
      notes.push(`${entry.name}: ${(error as Error).message}`);
    }
  }
  if (notes.length > 0) console.log(`\n${notes.join('\n')}`);
  return notes.length === 0;
}

async function choosePeers(target: string, { without }: Options): Promise<Engine[]> {
  const peers = without.includes(onnxruntimeFor(target)) ? [] : [onnxruntimeFor(target)];
  if (target === 'wasm' || without.includes('xnnpack')) return peers;
  const reason = (await import('../../xnnpack/library.js')).whyUnavailable();
  if (reason) console.log(`\n${reason}`);
  return reason ? peers : [...peers, 'xnnpack'];
}

export const kernels: Suite = {
  name: 'kernels',
  description: 'single operators and short chains through runSync(), beside onnxruntime and XNNPACK',
  cases: kernelCases.map(({ name }) => name),
  async run(names, options) {
    const suitsWasm = ({ wasmGoals, flops = 0 }: KernelCase): boolean =>
      wasmGoals !== undefined && (options.targets.length > 0 || flops <= MOST_WASM_FLOPS);
    let sound = true;
    for (const target of chooseTargets(options.targets, ['native', 'wasm'])) {
      const cases = kernelCases.filter((each) => names.includes(each.name) && (target !== 'wasm' || suitsWasm(each)));
      if (cases.length === 0) {
        console.log(`\n${target}: none of these cases is measured on this target.`);
        continue;
      }
      const peers = await choosePeers(target, options);
      for (const threads of options.threads.length > 0 ? options.threads : target === 'wasm' ? [1] : [1, 2]) {
        if (!(await printColumn(cases, { target, threads, peers }, options))) sound = false;
      }
    }
    return sound;
  },
};
