import type { Finding } from '../data.js';
import { element } from './elements.js';

/** Each share has the colour of its position, as the style sheet gives it. */
function barOf(shares: NonNullable<Finding['shares']>): HTMLElement {
  const parts = shares.map(({ name, ns }) => {
    const part = element('span', { title: name, hidden: ns === 0 }, name);
    part.style.flexGrow = String(ns);
    return part;
  });
  return element('div', { className: 'bar', ariaHidden: 'true' }, ...parts);
}

export function findingsList(findings: readonly Finding[]): HTMLElement {
  const items = findings.map(({ text, isWarning, shares }) => {
    const pieces = text.split(/`([^`]*)`/).map((piece, i) => (i % 2 ? element('code', {}, piece) : piece));
    const sentence = element('p', { className: isWarning ? 'warning' : '' }, ...pieces);
    return element('li', {}, sentence, ...(shares ? [barOf(shares)] : []));
  });
  return element('ul', { id: 'findings', ariaLabel: 'Findings' }, ...items);
}
