import { type Latency, latencyOf } from '../bench/latency.js';
import { type Budget, measure, warmUp } from '../bench/measure.js';
import { findPeer, PEER, startRival } from '../bench/peer.js';
import { peakMemory, showPeakMemory, showStart } from '../costs.js';
import type { ModelFlags } from '../flags.js';
import { modelFacts, modelJson, startModel } from '../model.js';
import { showCount, showMs, showNumber } from '../print/figures.js';
import type { Result } from '../print/result.js';
import { facts } from '../print/table.js';

export interface BenchFlags extends ModelFlags, Budget {
  warmup?: number;
  sync?: boolean;
  compare?: boolean;
  tolerance: number;
}

interface Timing {
  readonly runs: number;
  readonly latencyMs: Latency;
  readonly runsPerSecond: number;
}

function timingOf(times: readonly number[]): Timing {
  const latencyMs = latencyOf(times);
  return { runs: times.length, latencyMs, runsPerSecond: 1000 / latencyMs.mean };
}

const showTiming = ({ runs, latencyMs, runsPerSecond }: Timing): [string, string][] => [
  [
    'Latency',
    (['p50', 'p90', 'p99', 'min', 'max'] as const).map((key) => `${key} ${showMs(latencyMs[key])}`).join(', '),
  ],
  ['Throughput', `${showNumber(runsPerSecond, 4)} runs a second, one at a time, over ${showCount(runs, 'run')}`],
];

export async function bench(model: string, flags: BenchFlags): Promise<Result> {
  const loadPeer = flags.compare ? findPeer() : undefined;
  await using started = await startModel(model, flags, flags.seed ?? 0);
  const { session, feeds } = started;
  const run = flags.sync ? () => session.runSync(feeds.tensors) : () => session.run(feeds.tensors);
  await warmUp(run, flags.warmup);

  // From here on the process holds the peer's memory too.
  const memoryAlone = peakMemory();
  await using rival = loadPeer && (await startRival(loadPeer(), started, flags.tolerance));
  if (rival) await warmUp(rival.run, flags.warmup);
  const [ours, theirs] = (await measure(rival ? [run, rival.run] : [run], flags)).map(timingOf);
  const memory = rival ? memoryAlone : peakMemory();

  const json = { ...modelJson(started), ...ours, peakMemory: memory };
  const rows: [string, string][] = [
    ...modelFacts(started),
    ['Start', showStart(started.loadMs, started.firstRunMs)],
    ...showTiming(ours),
    ['Memory', showPeakMemory(memory)],
  ];
  if (!rival) return { json, lines: facts(rows) };

  const { version, difference } = rival;
  const speedup = theirs.latencyMs.p50 / ours.latencyMs.p50;
  const compared = facts([
    ['Compared', `${PEER} ${version ?? ''}`.trim()],
    [
      'Results',
      difference ? `agree within ${difference.toExponential(1)} of an output's largest value` : 'are identical',
    ],
    ...showTiming(theirs),
    ['Ratio', `Heddle is ${speedup.toFixed(2)} times as fast, by the medians`],
  ]);
  return {
    json: { ...json, compare: { engine: PEER, version, difference, ...theirs, speedup } },
    lines: [...facts(rows), '', ...compared],
  };
}
