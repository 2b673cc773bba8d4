// How figures are written, for every command.

export const showMs = (ms: number): string => `${ms.toFixed(ms < 1 ? 3 : ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms`;

export function showBytes(bytes: number): string {
  if (bytes < 2 ** 10) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 2 ** 10).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** Integers are written whole. */
export const showNumber = (value: number | bigint, digits = 6): string =>
  String(typeof value === 'bigint' || Number.isSafeInteger(value) ? value : Number(value.toPrecision(digits)));

export const showCount = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export const showShape = (shape: readonly (number | string)[] | undefined): string =>
  shape ? `[${shape.map((size) => (size === '' ? '?' : size)).join(', ')}]` : 'of any shape';

/** The first of a kernel's source nodes, and how many more there are. */
export const showNodes = ([first = '', ...others]: readonly string[]): string =>
  others.length > 0 ? `${first} +${others.length}` : first;
