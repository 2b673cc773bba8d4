// The bar that stays at the bottom of the window while something is picked. The timeline may be out of sight when a row
// is picked, so the bar has a strip of its own that shows where in the profile the picked events are.
import { showCount, showTime } from '../format.js';
import { button, element } from './elements.js';
import type { Model } from './model.js';
import type { Picking } from './picking.js';
import type { View } from './view.js';

const STRIP_COLUMNS = 600;

export function pickedBar(
  { events, captions, summary }: Model,
  picking: Picking,
  view: View,
  timeline: Element,
): HTMLElement {
  const { begin, end, duration } = events;
  const text = element('span', { role: 'status' });
  const strip = element('canvas', { width: STRIP_COLUMNS, height: 1 });
  // An event may be over long before what it caused, so the view is fitted to both. A row's events may be far apart,
  // so its slowest is picked.
  const goTo = (): void => {
    if (picking.current?.row !== undefined)
      picking.pickEvent(picking.current.marked.reduce((a, b) => (duration[b] > duration[a] ? b : a)));
    const { event = 0, effects = [] } = picking.current ?? {};
    view.fit(
      begin[event],
      effects.reduce((latest, effect) => Math.max(latest, end[effect.event]), end[event]),
    );
    timeline.scrollIntoView();
  };
  const goButton = button('', goTo);
  const clearButton = button('Clear', () => picking.clear());
  const bar = element('aside', { id: 'picked', hidden: true }, text, goButton, clearButton, strip);

  picking.onChange(() => {
    const picked = picking.current;
    bar.hidden = !picked;
    if (!picked) return;
    const { row, event = 0, marked } = picked;
    text.textContent =
      row === undefined
        ? `${captions[events.row[event]]}: ${showTime(duration[event])} from ${showTime(begin[event])}`
        : `${captions[row]}: ${showCount(marked.length, 'event')}`;
    goButton.textContent = row === undefined ? 'Zoom to it' : 'Go to the slowest';
    const context = strip.getContext('2d') as CanvasRenderingContext2D;
    context.clearRect(0, 0, STRIP_COLUMNS, 1);
    context.fillStyle = '#4a90d9';
    const columnOf = (time: number): number =>
      Math.min(Math.floor((time / summary.duration) * STRIP_COLUMNS), STRIP_COLUMNS - 1);
    let paintedUntil = 0;
    for (const each of row === undefined ? [event] : marked) {
      const [left, right] = [columnOf(begin[each]), columnOf(end[each]) + 1];
      if (right > paintedUntil) context.fillRect(left, 0, (paintedUntil = right) - left, 1);
    }
  });
  return bar;
}
