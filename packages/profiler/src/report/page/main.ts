// The script of the report's page. It runs in the browser, and the build joins it into one text.
import { showCount, showTime } from '../format.js';
import { details } from './details.js';
import { button, element, heading } from './elements.js';
import { findingsList } from './findings.js';
import { lanesByThread } from './lanes.js';
import { readModel } from './model.js';
import { peaks } from './peaks.js';
import { pickedBar } from './picked-bar.js';
import { Picking } from './picking.js';
import { totalsTable } from './table.js';
import { ThreadTrack } from './thread-track.js';
import { ruler, statTrack } from './tracks.js';
import { View } from './view.js';

const HELP =
  'Scroll to zoom, drag to move, and click an event or a row to pick it. ' +
  'On a thread, Enter and the arrow keys pick events, and + and - zoom. Escape clears.';

const model = readModel();
const { summary, events, stats } = model;
const view = new View(summary.duration);
const picking = new Picking(model);

// Whatever is picked must be somewhere in view.
picking.onChange(() => {
  const { event, marked } = picking.current ?? {};
  if (event !== undefined) view.reveal(events.begin[event], events.end[event]);
  else if (marked?.every((each) => !view.overlaps(events.begin[each], events.end[each]))) view.show(0, Infinity);
  view.redraw();
});
addEventListener('keydown', ({ key }) => key === 'Escape' && picking.clear());

const shown = element('span', { id: 'shown' });
view.onChange = () => (shown.textContent = `${showTime(view.span)} from ${showTime(view.begin)}`);
const threads = lanesByThread(model).map((lanes) => new ThreadTrack(lanes, model, picking, view));
const timeline = heading(
  'Timeline',
  shown,
  button('Zoom in', () => view.zoom(2)),
  button('Zoom out', () => view.zoom(0.5)),
  button('Show all', () => view.show(0, Infinity)),
);
const size = `${showCount(summary.events, 'event')} on ${showCount(summary.threads.length, 'thread')}`;

document.body.append(
  element(
    'p',
    { id: 'summary' },
    `${summary.subject ? `${summary.subject}. ` : ''}${showTime(summary.duration)}, ${size}`,
  ),
  findingsList(summary.findings),
  timeline,
  ...[ruler, ...threads].map((track) => view.add(track)),
  details(model, picking),
  ...stats.map((stat) => view.add(statTrack(stat))),
  element('p', {}, HELP),
  ...totalsTable(model, picking),
  ...peaks(stats),
  pickedBar(model, picking, view, timeline),
);
view.redraw();
