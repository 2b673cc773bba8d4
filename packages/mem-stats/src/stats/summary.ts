import { inspect } from 'node:util';
import { HeddleError, optionChecker } from '@heddle/types';
import { drawTable, formatBytes } from '../text-table.js';
import { DEVICES } from './catalog.js';
import { listStats, type Stat } from './stat.js';

/** What `memorySummary()` shows. */
export interface SummaryOptions {
  /** Only this device's stats, or only the host's. All by default. */
  readonly device?: number | 'host';
  /** Under each stat, also each live thread's balance and its peak. */
  readonly byThread?: boolean;
}

const checkOptions = optionChecker<SummaryOptions>('memorySummary()', { device: true, byThread: true });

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
  checkOptions(options);
  const { device, byThread = false } = options;
  const locations = ['host', ...Array(DEVICES).keys()].filter(
    (location) => device === undefined || location === device,
  );
  if (locations.length === 0) {
    throw new HeddleError(
      'OUT_OF_RANGE',
      `There is no device ${inspect(device)} to summarise. Give 'host', or an id from 0 to ${DEVICES - 1}.`,
    );
  }
  const stats = listStats();
  const groups = locations.map((location) =>
    stats.filter((stat) => (stat.device ?? 'host') === location).flatMap((stat) => statRows(stat, byThread)),
  );
  return drawTable(['Memory', 'Current', 'Peak'], groups);
}
