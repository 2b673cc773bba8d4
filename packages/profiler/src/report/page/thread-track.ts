// Draws one thread's events, and picks among them with the mouse and the keyboard. Drawing visits about one event for
// each pixel of a lane, however many there are.
import { FAILED } from '../data.js';
import { showCount, showTime } from '../format.js';
import { element } from './elements.js';
import type { ThreadLanes } from './lanes.js';
import { firstAfter, type Model } from './model.js';
import type { Picking } from './picking.js';
import type { Track, View } from './view.js';

const LANE_HEIGHT = 18;
/** More lanes of one kind than this are made thinner, so that a thousand open requests still fit the screen. */
const MOST_FULL_LANES = 16;
/** The same limit for a track that has been expanded. Browsers draw nothing on a canvas of much over 16,000 pixels. */
const MOST_EXPANDED_LANES = 200;
const THINNEST_NAMED = 11;
const NARROWEST_NAMED = 28;
/** A picked event is drawn at least this many pixels wide and high, so that the briefest can be seen. */
const SMALLEST_MARKED = 3;
const UNMARKED_ALPHA = 0.2;
const FAILED_COLOUR = '#e5484d';

interface Lane {
  readonly events: readonly number[];
  /** Those of the events that stand out. */
  marked: readonly number[];
  top: number;
  height: number;
}

/** The same name has the same colour on every thread. */
function colourOf(name: string, isMarked: boolean): string {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) | 0;
  return `hsl(${Math.abs(hash) % 360} ${isMarked ? '90% 70%' : '62% 74%'})`;
}

export class ThreadTrack implements Track {
  readonly label: (Node | string)[];
  readonly name: string;
  height = 0;
  readonly #model: Model;
  readonly #picking: Picking;
  readonly #groups: readonly Lane[][];
  readonly #lanes: readonly Lane[];
  /** Each row's colour, and its colour when it is marked. */
  readonly #colours: [string[], string[]] = [[], []];

  constructor({ name, async, nested }: ThreadLanes, model: Model, picking: Picking, view: View) {
    this.#model = model;
    this.#picking = picking;
    this.#groups = [async, nested].map((lanes) => lanes.map((events) => ({ events, marked: [], top: 0, height: 0 })));
    this.#lanes = this.#groups.flat();
    this.name = `The events of ${name}. Enter picks one, and the arrow keys pick its neighbours.`;
    this.label = [name];
    this.#layOut(MOST_FULL_LANES);
    if (this.#groups.some(({ length }) => length > MOST_FULL_LANES)) this.label.push(this.#expander(view));
    picking.onChange(() => {
      const isMarked = new Uint8Array(model.summary.events);
      for (const event of picking.current?.marked ?? []) isMarked[event] = 1;
      for (const lane of this.#lanes) lane.marked = lane.events.filter((event) => isMarked[event]);
    });
  }

  draw(context: CanvasRenderingContext2D, view: View): void {
    const outline = context.strokeStyle;
    context.globalAlpha = this.#picking.current ? UNMARKED_ALPHA : 1;
    for (const lane of this.#lanes) this.#drawLane(context, view, lane, false);
    // Marked events have a pass of their own, because the first skips all but one of the events that share a pixel.
    context.globalAlpha = 1;
    for (const lane of this.#lanes) this.#drawLane(context, view, lane, true);
    const [lane, event] = this.#findPicked() ?? [];
    if (lane === undefined || event === undefined) return;
    const { begin, end } = this.#model.events;
    const left = Math.max(view.xOf(begin[event]), -2);
    const width = Math.max(Math.min(view.xOf(end[event]), view.width + 2) - left, SMALLEST_MARKED);
    context.strokeStyle = outline;
    context.lineWidth = 2;
    if (view.overlaps(begin[event], end[event]))
      context.strokeRect(left, lane.top + 1, width, Math.max(lane.height - 3, 1));
  }

  explain(x: number, y: number, view: View): string | undefined {
    const event = this.#eventAt(x, y, view);
    if (event === undefined) return undefined;
    const { events, rows, notes } = this.#model;
    const { name, category } = rows[events.row[event]];
    const times = `${showTime(events.duration[event])}, from ${showTime(events.begin[event])}`;
    return `${name}\n${category}: ${times}\n${events.flags[event] & FAILED ? 'Failed. ' : ''}${notes[events.note[event]]}`;
  }

  click(x: number, y: number, view: View): void {
    const event = this.#eventAt(x, y, view);
    if (event === undefined || event === this.#picking.current?.event) this.#picking.clear();
    else this.#picking.pickEvent(event);
  }

  press(key: string, view: View): boolean {
    const { begin, end } = this.#model.events;
    const [lane, picked] = this.#findPicked() ?? [];
    const nearest = ({ events }: Lane, time: number): number =>
      events[this.#firstEndingAfter(events, time)] ?? events.at(-1);
    let next: number | undefined;
    if (lane === undefined || picked === undefined) {
      if (key !== 'Enter') return false;
      const candidates = this.#lanes.map((each) => nearest(each, view.begin));
      next = candidates.find((event) => view.overlaps(begin[event], end[event])) ?? candidates[0];
    } else if (key === 'ArrowLeft' || key === 'ArrowRight') {
      next = lane.events[lane.events.indexOf(picked) + (key === 'ArrowLeft' ? -1 : 1)];
    } else if (key === 'ArrowUp' || key === 'ArrowDown') {
      const other = this.#lanes[this.#lanes.indexOf(lane) + (key === 'ArrowUp' ? -1 : 1)];
      next = other && nearest(other, begin[picked]);
    } else if (key === 'Enter') {
      view.fit(begin[picked], end[picked]);
    } else {
      return false;
    }
    if (next !== undefined) this.#picking.pickEvent(next);
    return true;
  }

  #layOut(mostFullLanes: number): void {
    this.height = 0;
    for (const lanes of this.#groups) {
      const height = LANE_HEIGHT * Math.min(mostFullLanes / lanes.length, 1);
      lanes.forEach((lane, i) => Object.assign(lane, { top: this.height + i * height, height }));
      this.height += LANE_HEIGHT * Math.min(lanes.length, mostFullLanes);
    }
  }

  #expander(view: View): HTMLElement {
    const checkbox = element('input', { type: 'checkbox' });
    checkbox.onchange = () => {
      this.#layOut(checkbox.checked ? MOST_EXPANDED_LANES : MOST_FULL_LANES);
      view.redraw();
    };
    return element('small', {}, element('label', {}, checkbox, ` Expand ${showCount(this.#lanes.length, 'lane')}`));
  }

  #firstEndingAfter(events: readonly number[], time: number): number {
    const { end } = this.#model.events;
    return firstAfter(events.length, (at) => end[events[at]], time);
  }

  /** The picked event and its lane, if it is on this thread. */
  #findPicked(): [Lane, number] | undefined {
    const event = this.#picking.current?.event;
    if (event === undefined) return undefined;
    const lane = this.#lanes.find(({ marked }) => marked.includes(event));
    return lane && [lane, event];
  }

  /** A marked event comes first, since it is drawn on top and wider than it is. */
  #eventAt(x: number, y: number, view: View): number | undefined {
    const lane = this.#lanes[firstAfter(this.#lanes.length, (i) => this.#lanes[i].top, y) - 1];
    const within = (events: readonly number[], pixels: number): number | undefined => {
      const event = events[this.#firstEndingAfter(events, view.timeAt(x - pixels))];
      return this.#model.events.begin[event] <= view.timeAt(x + Math.min(pixels, 1)) ? event : undefined;
    };
    return lane && (within(lane.events, 0) ?? within(lane.marked, SMALLEST_MARKED) ?? within(lane.events, 1));
  }

  #drawLane(context: CanvasRenderingContext2D, view: View, lane: Lane, isMarked: boolean): void {
    const { captions, events: all } = this.#model;
    const events = isMarked ? lane.marked : lane.events;
    const least = isMarked ? SMALLEST_MARKED : 1;
    const height = Math.max(lane.height >= 3 ? lane.height - 1 : lane.height, least);
    const top = Math.min(lane.top, this.height - height);
    for (let at = this.#firstEndingAfter(events, view.timeAt(-1)); at < events.length;) {
      const event = events[at];
      const start = Math.max(view.xOf(all.begin[event]), 0);
      if (start > view.width) break;
      const width = Math.max(Math.min(view.xOf(all.end[event]), view.width) - start, least);
      const left = Math.min(start, view.width - width);
      const index = all.row[event];
      const name = captions[index];
      const colour = (this.#colours[Number(isMarked)][index] ??= colourOf(name, isMarked));
      context.fillStyle = all.flags[event] & FAILED ? FAILED_COLOUR : colour;
      context.fillRect(left, top, width > SMALLEST_MARKED ? width - 0.5 : width, height);
      if (width > NARROWEST_NAMED && height >= THINNEST_NAMED) {
        context.save();
        context.clip(new Path2D(`M${left} ${top}h${width - 3}v${height}H${left}z`));
        context.fillStyle = '#111';
        context.fillText(name, left + 3, top + lane.height / 2);
        context.restore();
      }
      at = Math.max(this.#firstEndingAfter(events, view.timeAt(start + width)), at + 1);
    }
  }
}
