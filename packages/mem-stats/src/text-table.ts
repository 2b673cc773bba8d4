const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];

/** Exact below 10 KiB, where rounding would hide an alignment's worth, and otherwise with one decimal. */
export function formatBytes(bytes: number): string {
  if (Math.abs(bytes) < 10 * 1024) return `${bytes} B`;
  let unit = 1;
  while (unit < UNITS.length - 1 && Math.abs(bytes) / 1024 ** unit >= 1023.95) unit++;
  return `${(bytes / 1024 ** unit).toFixed(1)} ${UNITS[unit]}`;
}

/** Names come from users, and a control character in one would break the table or drive the terminal. */
function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Draws groups of rows between rules. The first column is aligned left, and the others right. */
export function drawTable(header: string[], groups: string[][][]): string {
  const parts = [[header], ...groups]
    .filter((rows) => rows.length > 0)
    .map((rows) => rows.map((row) => row.map(printable)));
  const widths = header.map((_, i) => parts.flat().reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0));
  const rule = `+${widths.map((width) => '-'.repeat(width + 2)).join('+')}+`;
  const line = (row: string[]): string =>
    `| ${widths.map((width, i) => (i === 0 ? row[i].padEnd(width) : (row[i] ?? '').padStart(width))).join(' | ')} |`;
  return [rule, ...parts.flatMap((rows) => [...rows.map(line), rule])].join('\n');
}
