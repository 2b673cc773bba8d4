/** What a command found, in both of the forms that it can be printed in. */
export interface Result {
  readonly json: object;
  readonly lines: readonly string[];
  /** Why the command fails although it has a result to print. */
  readonly failure?: Error;
}

const isList = (value: unknown): value is Iterable<unknown> => Array.isArray(value) || ArrayBuffer.isView(value);

/** Unlike `JSON.stringify`, it writes every digit of a bigint, NaN and infinities as strings, and numbers on one line. */
function toJson(value: unknown, indent: string): string {
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'number' && !Number.isFinite(value)) return `"${value}"`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value ?? null);
  const inner = `${indent}  `;
  const block = (items: string[]): string =>
    items.length > 0 ? `\n${inner}${items.join(`,\n${inner}`)}\n${indent}` : '';
  if (isList(value)) {
    const items = Array.from(value, (item) => toJson(item, inner));
    return `[${items.some((item) => item.endsWith('}') || item.endsWith(']')) ? block(items) : items.join(', ')}]`;
  }
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${block(fields.map(([key, field]) => `${JSON.stringify(key)}: ${toJson(field, inner)}`))}}`;
}

/** Names come from files, and must not move a terminal's cursor. */
const printable = (text: string): string => text.replace(/\p{Cc}/gu, '\ufffd');

export function print({ json, lines, failure }: Result, asJson: boolean): void {
  process.stdout.write(`${asJson ? toJson(json, '') : lines.map(printable).join('\n')}\n`);
  if (failure) throw failure;
}
