import type { Stat } from '../data.js';
import { showBytes, showCount, showShare, showTime } from '../format.js';
import { element, heading, numberCell } from './elements.js';

const MOST_LABELS = 12;

function peakTable({ name, peak, peakTime, atPeak }: Stat): HTMLElement {
  const others = atPeak.slice(MOST_LABELS);
  const sum = (key: 'bytes' | 'blocks'): number => others.reduce((total, part) => total + part[key], 0);
  const rest = { label: showCount(others.length, 'other label'), bytes: sum('bytes'), blocks: sum('blocks') };
  const rows = [...atPeak.slice(0, MOST_LABELS), ...(others.length > 0 ? [rest] : [])].map(({ label, bytes, blocks }) =>
    element(
      'tr',
      {},
      element('td', {}, label ?? '(no label)'),
      ...[showBytes(bytes), showShare(bytes, peak), blocks > 0 ? showCount(blocks, 'block') : ''].map(numberCell),
    ),
  );
  return element('table', {}, element('caption', {}, `${name}: ${showBytes(peak)} at ${showTime(peakTime)}`), ...rows);
}

/** What was alive at the peak of each stat that has labels. */
export function peaks(stats: readonly Stat[]): HTMLElement[] {
  const labelled = stats.filter(({ atPeak }) => atPeak.some(({ label }) => label !== undefined));
  if (labelled.length === 0) return [];
  return [heading('Alive at the peak'), element('div', { id: 'peaks' }, ...labelled.map(peakTable))];
}
