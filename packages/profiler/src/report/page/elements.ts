/** Makes an element. Strings become text, never markup, which is what keeps users' names harmless. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const heading = (title: string, ...controls: Node[]): HTMLElement =>
  element('header', {}, element('h2', {}, title), ...controls);

export const numberCell = (text: string): HTMLElement => element('td', { className: 'number' }, text);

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
