// Lays out text to fit the terminal.
const DEFAULT_WIDTH = 100;
const INDENT = '  ';
const GAP = '  ';
/** A column cut to less than this would say nothing. */
const LEAST_COLUMN = 12;

const screenWidth = (): number => (process.stdout.isTTY && process.stdout.columns) || DEFAULT_WIDTH;

/** Cuts out the middle: a kernel's name ends with its shape, and a node's with what tells it from its siblings. */
function shorten(text: string, width: number): string {
  if (text.length <= width) return text;
  const head = width >> 1;
  return `${text.slice(0, head)}…${text.slice(text.length - (width - head - 1))}`.toWellFormed();
}

/** Indents cells in columns, and narrows the widest until they fit. The first `numeric` are flush right, and whole. */
export function table(rows: readonly (readonly string[])[], numeric = 0): string[] {
  if (rows.length === 0) return [`${INDENT}none`];
  const widths = rows[0].map((_, i) => rows.reduce((most, row) => Math.max(most, row[i].length), 0));
  const available = screenWidth() - INDENT.length - GAP.length * (widths.length - 1);
  for (let excess = widths.reduce((sum, width) => sum + width) - available; excess > 0; excess--) {
    const widest = Math.max(...widths.slice(numeric));
    if (widest <= LEAST_COLUMN) break;
    widths[widths.lastIndexOf(widest)]--;
  }
  const fit = (cell: string, i: number): string =>
    i < numeric ? cell.padStart(widths[i]) : shorten(cell, widths[i]).padEnd(widths[i]);
  return rows.map((row) => INDENT + row.map(fit).join(GAP).trimEnd());
}

/** Names with their values, which are never cut. */
export function facts(rows: readonly (readonly [string, string])[]): string[] {
  const width = Math.max(...rows.map(([name]) => name.length));
  return rows.map(([name, value]) => name.padEnd(width) + GAP + value);
}

/** Indents texts with spaces between them, on as many lines as they need. */
function wrap(texts: readonly string[], laterIndent: string): string[] {
  const lines: string[] = [];
  for (const text of texts) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + 1 + text.length <= screenWidth()) lines[lines.length - 1] += ` ${text}`;
    else lines.push((last === undefined ? INDENT : laterIndent) + text);
  }
  return lines;
}

/** Indents a list with commas. */
export const wrapList = (items: readonly string[]): string[] =>
  wrap(
    items.map((item, i) => (i < items.length - 1 ? `${item},` : item)),
    INDENT,
  );

/** Indents a paragraph, and its later lines further. */
export const wrapText = (text: string): string[] => wrap(text.split(' '), INDENT + INDENT);

export const section = (title: string, lines: readonly string[]): string[] => ['', title, ...lines];
