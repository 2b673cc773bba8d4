// Tells all about the picked event: what it is, the chain of events that led to it, and everything that it caused.
import { FAILED } from '../data.js';
import { showCount, showTime } from '../format.js';
import { button, element, heading } from './elements.js';
import type { Model } from './model.js';
import type { Picked, Picking } from './picking.js';

/** How many events a list shows at first, and adds each time that more are asked for. */
const PAGE_LENGTH = 200;
const DEEPEST_INDENT = 8;

export function details({ events, rows, captions, notes, summary }: Model, picking: Picking): HTMLElement {
  const section = element('section', { id: 'details', hidden: true, tabIndex: -1, ariaLabel: 'The picked event' });
  const factsOf = (event: number): string => {
    const failed = events.flags[event] & FAILED ? ', failed' : '';
    const times = `${showTime(events.duration[event])} from ${showTime(events.begin[event])}`;
    return `${rows[events.row[event]].category} on ${summary.threads[events.thread[event]]}, ${times}${failed}`;
  };

  function itemOf({ event, depth }: Picked['effects'][number]): HTMLElement {
    const link = button(captions[events.row[event]], () => {
      picking.pickEvent(event);
      // The button has been replaced, and the keyboard would start again from the top of the page.
      section.focus({ preventScroll: true });
    });
    const item = element('li', {}, link, ' ', element('small', {}, factsOf(event)));
    item.style.paddingLeft = `${Math.min(depth, DEEPEST_INDENT)}em`;
    return item;
  }

  function listOf(id: string, title: string, entries: Picked['effects']): HTMLElement[] {
    if (entries.length === 0) return [];
    const list = element('ol', { id });
    const addPage = (): void => {
      list.append(...entries.slice(list.children.length, list.children.length + PAGE_LENGTH).map(itemOf));
      more.hidden = list.children.length === entries.length;
    };
    const more = button('Show more', () => {
      const { length } = list.children;
      addPage();
      list.children[length].querySelector('button')?.focus();
    });
    addPage();
    return [element('div', {}, element('h3', {}, title), list, more)];
  }

  picking.onChange(() => {
    const { event, ancestors = [], effects = [] } = picking.current ?? {};
    section.hidden = event === undefined;
    if (event === undefined) return section.replaceChildren();
    const threads = new Set(effects.map((effect) => events.thread[effect.event]));
    const chain = ancestors.map((ancestor, depth) => ({ event: ancestor, depth }));
    section.replaceChildren(
      heading(captions[events.row[event]]),
      element('p', {}, factsOf(event)),
      element('p', {}, notes[events.note[event]]),
      element(
        'div',
        { className: 'lists' },
        ...listOf('ancestors', 'Caused by', chain),
        ...listOf(
          'effects',
          `It caused ${showCount(effects.length, 'event')} on ${showCount(threads.size, 'thread')}`,
          effects,
        ),
      ),
    );
  });
  return section;
}
