// The script of the report's page. It runs in the browser, and the build joins it into one text.
import { element, heading, showCount, showTime } from './elements.js';
import { readModel } from './model.js';
import { peaks } from './peaks.js';
import { totalsTable } from './table.js';
import { ruler, statTrack, threadTrack } from './tracks.js';
import { View } from './view.js';

const model = readModel();
const { summary, threads, stats } = model;
const view = new View(summary.duration);

const shown = element('span', { id: 'shown' });
view.onChange = () => (shown.textContent = `${showTime(view.span)} from ${showTime(view.begin)}`);
const button = (name: string, onclick: () => void): HTMLElement => element('button', { onclick }, name);
const controls = [
  button('Zoom in', () => view.zoom(2)),
  button('Zoom out', () => view.zoom(0.5)),
  button('Show all', () => view.show(0, Infinity)),
];
const tracks = [ruler, ...threads.map((thread) => threadTrack(thread, model)), ...stats.map(statTrack)];

document.body.append(
  element(
    'p',
    {},
    `${showTime(summary.duration)}, ${showCount(summary.events, 'event')} on ${showCount(threads.length, 'thread')}`,
  ),
  ...summary.warnings.map((warning) => element('p', { className: 'warning' }, warning)),
  heading('Timeline', shown, ...controls),
  ...tracks.map((track) => view.add(track)),
  element('p', {}, 'Scroll to zoom, and drag to move. Click a row of the table to pick out its events.'),
  ...peaks(stats),
  ...totalsTable(model.rows, view),
);
view.redraw();
