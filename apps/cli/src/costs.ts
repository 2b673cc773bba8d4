// What a run cost, as data and as text.
import { hostStat } from '@heddle/mem-stats';
import { span, type Trace } from '@heddle/profiler';
import { latencyOf } from './bench/latency.js';
import { showBytes, showCount, showMs, showNodes } from './print/figures.js';
import type { Progress } from './print/progress.js';
import { table } from './print/table.js';

const NS_PER_MS = 1e6;

/** Does some work in a span, and gives its result and its time in milliseconds. */
export async function timed<T>(name: string, work: () => Promise<T>): Promise<[T, number]> {
  const start = performance.now();
  const result = await span(name, work);
  return [result, performance.now() - start];
}

/** The median time of some runs in milliseconds, each in a span. */
export async function medianRunMs(run: () => Promise<unknown>, runs: number, progress?: Progress): Promise<number> {
  const times: number[] = [];
  while (times.length < runs) {
    times.push((await timed('run', run))[1]);
    progress?.update(times.length / runs);
  }
  return latencyOf(times).p50;
}

interface Engine {
  readonly target: { readonly name: string; readonly reason: string };
  readonly threads: number;
}

export const engineOf = ({ target, threads }: Engine): Engine => ({ target, threads });

export const showEngine = ({ target, threads }: Engine): string =>
  `${target.name}, ${showCount(threads, 'thread')} (${target.reason.replace(/\.$/, '')})`;

export const showStart = (loadMs: number, firstRunMs: number): string =>
  `${showMs(loadMs)} to load and ${showMs(firstRunMs)} to compile and run once`;

export const showTimes = (runMs: number, loadMs: number, firstRunMs: number): string =>
  `${showMs(runMs)} a run, after ${showStart(loadMs, firstRunMs)}`;

interface PeakMemory {
  readonly tensorBytes: number;
  readonly processBytes: number;
}

export const peakMemory = (): PeakMemory => ({
  tensorBytes: hostStat('Allocated').peak,
  processBytes: process.resourceUsage().maxRSS * 1024,
});

export const showPeakMemory = ({ tensorBytes, processBytes }: PeakMemory): string =>
  `peak ${showBytes(tensorBytes)} of tensors, ${showBytes(processBytes)} for the whole process`;

interface KernelCost {
  readonly name: string;
  readonly nodes: readonly string[];
  /** In one run. */
  readonly ms: number;
  readonly share: number;
  readonly gflops: number;
  readonly gbPerSecond: number;
}

export const nodesOf = (origins: readonly string[]): string[] => [
  ...new Set(origins.flatMap((text) => text.split(', ')).filter(Boolean)),
];

/** The kernels and interpreted nodes of one warm run, slowest first, as the report's table has them. */
export const kernelCosts = (trace: Trace): KernelCost[] =>
  trace.kernels().map(({ label = '', details, ns, share, flops, bytes }) => ({
    name: label,
    nodes: nodesOf(details),
    ms: ns / NS_PER_MS,
    share,
    gflops: ns && flops / ns,
    gbPerSecond: ns && bytes / ns,
  }));

export const showKernelCosts = (kernels: readonly KernelCost[]): string[] =>
  table(
    [
      ['time', 'share', 'GFLOP/s', 'kernel', 'ONNX nodes'],
      ...kernels.map(({ name, nodes, ms, share, gflops }) => [
        showMs(ms),
        `${(100 * share).toFixed(0)}%`,
        gflops.toFixed(1),
        name,
        showNodes(nodes),
      ]),
    ],
    3,
  );
