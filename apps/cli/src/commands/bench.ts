import { type Latency, latencyOf } from '../bench/latency.js';
import { type Budget, measure, warmUp } from '../bench/measure.js';
import { findPeer, PEER, startPeer } from '../bench/peer.js';
import { heddleSetup, measureStarts } from '../bench/start.js';
import { peakMemory, showPeakMemory, showStart } from '../costs.js';
import type { ModelFlags } from '../flags.js';
import { modelFacts, modelJson, startModel } from '../model.js';
import { showCount, showMs, showNumber } from '../print/figures.js';
import type { Result } from '../print/result.js';
import { facts } from '../print/table.js';

export interface BenchFlags extends ModelFlags, Budget {
  warmup?: number;
  starts?: number;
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

/** The times of the starts that `--starts` asks for, in milliseconds. */
interface Starts {
  readonly count: number;
  readonly ms: Latency;
}

const startsOf = (times: readonly number[]): Starts => ({ count: times.length, ms: latencyOf(times) });

const showStarts = (starts: Starts | undefined): [string, string][] =>
  starts
    ? [
        [
          'New process',
          `${showMs(starts.ms.p50)} from import to first result, the median of ${showCount(starts.count, 'start')}`,
        ],
      ]
    : [];

export async function bench(model: string, flags: BenchFlags): Promise<Result> {
  const loadPeer = flags.compare ? findPeer() : undefined;
  await using started = await startModel(model, flags, flags.seed ?? 0);
  const { session, feeds } = started;
  const run = flags.sync ? () => session.runSync(feeds.tensors) : () => session.run(feeds.tensors);
  await warmUp(run, flags.warmup);

  // Heddle's peak memory is read now, before the peer is loaded into this process.
  const memoryAlone = peakMemory();
  await using peer = loadPeer && (await startPeer(loadPeer(), started, flags.tolerance));
  if (peer) await warmUp(peer.run, flags.warmup);
  const [ours, theirs] = (await measure(peer ? [run, peer.run] : [run], flags)).map(timingOf);
  const memory = peer ? memoryAlone : peakMemory();
  const engines = [heddleSetup(started, flags), ...(peer ? [peer.setup] : [])];
  const startTimes = flags.starts ? await measureStarts(engines, started, flags.starts) : [];
  const [ourStarts, theirStarts]: (Starts | undefined)[] = startTimes.map(startsOf);

  const json = { ...modelJson(started), ...ours, starts: ourStarts, peakMemory: memory };
  const rows: [string, string][] = [
    ...modelFacts(started),
    ['Start', showStart(started.loadMs, started.firstRunMs)],
    ...showStarts(ourStarts),
    ...showTiming(ours),
    ['Memory', showPeakMemory(memory)],
  ];
  if (!peer) return { json, lines: facts(rows) };

  const { version, difference } = peer;
  const speedup = theirs.latencyMs.p50 / ours.latencyMs.p50;
  const startSpeedup = ourStarts && theirStarts && theirStarts.ms.p50 / ourStarts.ms.p50;
  const fromNewProcess = startSpeedup ? `, and ${startSpeedup.toFixed(2)} times from a new process` : '';
  const compared = facts([
    ['Compared', `${PEER} ${version ?? ''}`.trim()],
    [
      'Results',
      difference ? `agree within ${difference.toExponential(1)} of an output's largest value` : 'are identical',
    ],
    ...showStarts(theirStarts),
    ...showTiming(theirs),
    ['Ratio', `Heddle is ${speedup.toFixed(2)} times as fast, by the medians${fromNewProcess}`],
  ]);
  return {
    json: {
      ...json,
      compare: { engine: PEER, version, difference, ...theirs, speedup, starts: theirStarts, startSpeedup },
    },
    lines: [...facts(rows), '', ...compared],
  };
}
