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

export const button = (name: string, onclick: () => void): HTMLButtonElement => element('button', { onclick }, name);

export const numberCell = (text: string): HTMLElement => element('td', { className: 'number' }, text);
