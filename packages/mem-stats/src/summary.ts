import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import type { AllocatorSnapshot } from './caching-allocator.js';
import { DEVICES } from './catalog.js';
import { listStats, type Stat } from './stat.js';
import { drawTable, formatBytes } from './text-table.js';
import type { Meter, Usage } from './usage.js';

/** What `memorySummary()` shows. */
export interface SummaryOptions {
  /** Only this device's stats, or only the host's. All by default. */
  readonly device?: number | 'host';
  /** Under each stat, also each live thread's balance and its peak. */
  readonly byThread?: boolean;
}

const MAX_LABELS = 10;

function statRows(stat: Stat, byThread: boolean): string[][] {
  const row = (title: string, { current, peak }: { current: number | bigint; peak: number | bigint }): string[] => [
    title,
    formatBytes(Number(current)),
    formatBytes(Number(peak)),
  ];
  const shares = byThread ? stat.byThread() : [];
  return [
    row(`${stat.device === undefined ? 'Host' : `Device ${stat.device}`}: ${stat.name}`, stat.exact()),
    ...shares.map(({ thread, value }) => row(`  ${thread.name} (thread ${thread.id})`, value)),
  ];
}

/** A table to print, with the current and peak value of each stat that any thread has looked up. */
export function memorySummary(options: SummaryOptions = {}): string {
  if (typeof options !== 'object' || options === null) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `The options of memorySummary() are ${inspect(options)}. Give an object, such as { device: 0 }.`,
    );
  }
  const { device, byThread = false } = options;
  const places = ['host', ...Array(DEVICES).keys()].filter((place) => device === undefined || place === device);
  if (places.length === 0) {
    throw new HeddleError(
      'OUT_OF_RANGE',
      `There is no device ${inspect(device)} to summarise. Give 'host', or an id from 0 to ${DEVICES - 1}.`,
    );
  }
  const stats = listStats();
  const groups = places.map((place) =>
    stats.filter((stat) => (stat.device ?? 'host') === place).flatMap((stat) => statRows(stat, byThread)),
  );
  return drawTable(['Memory', 'Current', 'Peak'], groups);
}

function meterRow(title: string, { current, peak, added }: Meter, format: (value: number) => string): string[] {
  return [title, ...[current, peak, added, added - current].map(format)];
}

export function allocatorSummary(usage: Usage, { chunks }: AllocatorSnapshot<unknown>, limit: number): string {
  let [releasable, fragmented, largest] = [0, 0, 0];
  const labels = new Map<string, number>();
  for (const { blocks } of chunks) {
    for (const { free, size, label = '(no label)' } of blocks) {
      if (!free) labels.set(label, (labels.get(label) ?? 0) + size);
      else if (blocks.length === 1) releasable += size;
      else fragmented += size;
      if (free) largest = Math.max(largest, size);
    }
  }
  const ranked = [...labels].sort((a, b) => b[1] - a[1]);
  const rest = ranked.splice(MAX_LABELS);
  if (rest.length > 0) ranked.push([`(${rest.length} more)`, rest.reduce((sum, [, size]) => sum + size, 0)]);
  return drawTable(
    ['Allocator', 'Current', 'Peak', 'Total taken', 'Total freed'],
    [
      [
        meterRow('Allocated', usage.allocated, formatBytes),
        meterRow('Requested', usage.requested, formatBytes),
        meterRow('Reserved', usage.reserved, formatBytes),
        meterRow('Blocks', usage.blocks, String),
        meterRow('Chunks', usage.chunks, String),
      ],
      [
        ['Free, releasable', formatBytes(releasable)],
        ['Free, fragmented', formatBytes(fragmented)],
        ['Largest free block', formatBytes(largest)],
        ['Limit', limit === Infinity ? 'none' : formatBytes(limit)],
        ['Retries', String(usage.retries)],
        ['Out of memory', String(usage.failures)],
      ],
      ranked.map(([label, size]) => [`In use: ${label}`, formatBytes(size)]),
    ],
  );
}
