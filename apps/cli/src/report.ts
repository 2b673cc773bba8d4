// How figures are printed, for every command.
import { hostStat } from '@heddle/mem-stats';
import type { InferenceSession } from '@heddle/onnx';
import type { Trace } from '@heddle/profiler';

const NS_PER_MS = 1e6;

export const showMs = (ms: number): string => `${ms.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms`;

const showBytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

/** The first of a kernel's source nodes, and how many more there are. The trace has them all. */
function showNodes(details: readonly string[]): string {
  const [first = '', ...others] = new Set(details.flatMap((detail) => detail.split(', ')));
  return others.length > 0 ? `${first} and ${others.length} more` : first;
}

/** Lines up cells in columns. The first `numeric` of them are flush right. */
export function table(rows: readonly (readonly string[])[], numeric = 0): string[] {
  const widths = rows[0].map((_, i) => Math.max(...rows.map((row) => row[i].length)));
  const pad = (cell: string, i: number): string => (i < numeric ? cell.padStart(widths[i]) : cell.padEnd(widths[i]));
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}

export const showTarget = ({ target, threads }: InferenceSession): string =>
  `${target.name}, ${threads} thread${threads === 1 ? '' : 's'} (${target.reason.replace(/\.$/, '')})`;

export function showPeakMemory(): string {
  const resident = process.resourceUsage().maxRSS * 1024;
  return `peak ${showBytes(hostStat('Allocated').peak)} of tensors, ${showBytes(resident)} for the whole process`;
}

/** The `count` kernels that took longest in a trace of `runs` runs, as a table of the time in one run. */
export function slowestKernels(trace: Trace, runs: number, count: number): string[] {
  const kernels = trace.totals({ domain: 'xnn-fusion', op: 'kernel' });
  const total = kernels.reduce((sum, { wallNs }) => sum + wallNs, 0);
  const rows = kernels
    .slice(0, count)
    .map(({ label = '', details, wallNs }) => [
      showMs(wallNs / NS_PER_MS / runs),
      `${((100 * wallNs) / total).toFixed(0)}%`,
      label,
      showNodes(details),
    ]);
  return table([['time', 'share', 'kernel', 'ONNX nodes'], ...rows], 2);
}
