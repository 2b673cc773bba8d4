import { drawTable, formatBytes } from '../text-table.js';
import type { AllocatorSnapshot } from './snapshot.js';
import type { Meter, Usage } from './usage.js';

const MAX_LABELS = 10;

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
