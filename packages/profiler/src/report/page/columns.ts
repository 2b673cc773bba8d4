// The columns of the table of totals.
import type { Row } from '../data.js';
import { showNumber, showShare, showTime } from '../format.js';
import { element } from './elements.js';

export interface Column {
  readonly title: string;
  /** What the figure means, for the header's tooltip. */
  readonly hint?: string;
  /** Whether it is left out when no row has a value for it. */
  readonly isOptional?: boolean;
  value(row: Row): number | string;
  /** Set for a number. `wholeNs` is the time that shares are parts of. */
  show?(value: number, wholeNs: number): string;
}

const MOST_SOURCES = 3;

const showRate = (rate: number): string => (rate > 0 ? showNumber(rate) : '');
const showCalls = (count: number): string => count.toLocaleString('en', { maximumFractionDigits: 2 });

export const TIME: Column = { title: 'Time', value: ({ ns }) => ns, show: showTime };
export const KIND: Column = { title: 'Kind', value: ({ category }) => category };
const SOURCES: Column = { title: 'Source', isOptional: true, value: ({ sources }) => sources.join(', ') };

export const columns: readonly Column[] = [
  { title: 'Name', value: ({ name }) => name },
  TIME,
  { title: 'Share', value: ({ ns }) => ns, show: showShare },
  { title: 'Calls', value: ({ count }) => count, show: showCalls },
  { title: 'Mean', hint: 'The mean time of one call', value: ({ meanNs }) => meanNs, show: showTime },
  { title: 'p99', hint: '99 of 100 calls took no longer than this', value: ({ p99Ns }) => p99Ns, show: showTime },
  { title: 'Failed', hint: 'The calls that threw or rejected', value: ({ failures }) => failures, show: showCalls },
  { title: 'GFLOP/s', isOptional: true, value: ({ flops, ns }) => flops / (ns || Infinity), show: showRate },
  { title: 'GB/s', isOptional: true, value: ({ bytes, ns }) => bytes / (ns || Infinity), show: showRate },
  KIND,
  SOURCES,
];

export function cellOf(column: Column, row: Row, wholeNs: number): HTMLElement {
  const value = column.value(row);
  const cell = element('td', { className: column.show ? 'number' : '' });
  // A narrow window has no row of headers above the cells, so each shows its title.
  cell.dataset.title = column.title;
  const sources = column === SOURCES ? [...new Set(String(value).split(', '))] : [];
  if (typeof value === 'number') cell.append(column.show?.(value, wholeNs) ?? '');
  else if (sources.length <= MOST_SOURCES) cell.append(value);
  else {
    const summary = element('summary', {}, `${sources[0]} and ${sources.length - 1} more`);
    cell.append(element('details', {}, summary, sources.join(', ')));
  }
  return cell;
}
