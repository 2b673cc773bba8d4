// What a run cost, as data and as text.
import { hostStat } from '@heddle/mem-stats';
import { span, type Trace } from '@heddle/profiler';
import { showBytes, showCount, showMs, showNodes } from './print/figures.js';
import { table } from './print/table.js';

const NS_PER_MS = 1e6;

/** Does some work in a span, and gives its result and its time in milliseconds. */
export async function timed<T>(name: string, work: () => Promise<T>): Promise<[T, number]> {
  const start = performance.now();
  const result = await span(name, work);
  return [result, performance.now() - start];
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

/** The kernels and interpreted nodes in a trace of `runs` runs, slowest first. */
export function kernelCosts(trace: Trace, runs: number): KernelCost[] {
  const totals = [
    ...trace.totals({ domain: 'xnn-fusion', op: 'kernel' }),
    ...trace.totals({ domain: 'onnx-operators' }),
  ];
  const wholeNs = totals.reduce((sum, { wallNs }) => sum + wallNs, 0);
  return totals
    .map(({ label = '', details, wallNs, attributes: { flops = 0, bytes = 0 } }) => ({
      name: label,
      nodes: nodesOf(details),
      ms: wallNs / NS_PER_MS / runs,
      share: wallNs && wallNs / wholeNs,
      gflops: wallNs && flops / wallNs,
      gbPerSecond: wallNs && bytes / wallNs,
    }))
    .sort((a, b) => b.ms - a.ms);
}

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
