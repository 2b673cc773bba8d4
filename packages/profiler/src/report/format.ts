// How figures are written, in the findings and in the page.

/** Three digits, or all the whole ones. */
export const showNumber = (value: number): string => value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2);

function inUnits(value: number, step: number, units: readonly string[]): string {
  let power = 0;
  while (power < units.length - 1 && Math.abs(value) >= step ** (power + 1)) power++;
  return `${power === 0 ? Math.round(value) : showNumber(value / step ** power)} ${units[power]}`;
}

export const showTime = (ns: number): string => inUnits(ns, 1000, ['ns', 'µs', 'ms', 's']);
export const showBytes = (bytes: number): string => inUnits(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
export const showShare = (part: number, whole: number): string => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
export const showCount = (count: number, noun: string): string =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** Joins texts as in "a, b and c". */
export const showList = (items: readonly string[]): string =>
  items.length > 1 ? `${items.slice(0, -1).join(', ')} and ${items.at(-1)}` : items.join('');

/** What a group of events is called: its label, or else its domain and op. */
export const showName = ({ domain, op, label }: { domain: string; op: string; label: string | undefined }): string =>
  label || `${domain}.${op}`;
