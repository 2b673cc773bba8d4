// What the timeline draws: a ruler, each thread's events, and each stat's total. Drawing visits about one record for
// each pixel, however many there are.
import { element, showBytes, showTime } from './elements.js';
import { firstAfter, type Model, type Thread } from './model.js';
import type { Track } from './view.js';

const LANE_HEIGHT = 18;
const [BEGIN, END, ROW, NOTE, EVENT] = [0, 1, 2, 3, 4];
const [TIME, BYTES, SAMPLE] = [0, 1, 2];
const TICK_PIXELS = 110;
const NARROWEST_NAMED = 28;

export const ruler: Track = {
  label: [],
  height: LANE_HEIGHT,
  draw(context, view) {
    const least = (view.span * TICK_PIXELS) / view.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((multiple) => power * multiple >= least) ?? 10);
    const [unit, name] = step >= 1e8 ? [1e9, 's'] : [1e6, 'ms'];
    const digits = Math.max(Math.ceil(Math.log10(unit / step) - 1e-9), 0);
    for (let time = Math.ceil(view.begin / step) * step; time < view.begin + view.span; time += step) {
      context.fillRect(view.xOf(time), 2, 1, LANE_HEIGHT);
      context.fillText(`${(time / unit).toFixed(digits)} ${name}`, view.xOf(time) + 4, LANE_HEIGHT / 2);
    }
  },
};

/** The same name has the same colour on every thread. */
function colourOf(name: string): string {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) | 0;
  return `hsl(${Math.abs(hash) % 360} 62% 74%)`;
}

export function threadTrack({ name, lanes }: Thread, { rows, notes }: Model): Track {
  const colours: string[] = [];
  return {
    label: [name],
    height: lanes.length * LANE_HEIGHT,
    draw(context, view) {
      lanes.forEach((events, lane) => {
        const top = lane * LANE_HEIGHT;
        for (let at = firstAfter(events, EVENT, END, view.begin); at < events.length;) {
          const left = Math.max(view.xOf(events[at + BEGIN]), 0);
          if (left > view.width) break;
          const width = Math.max(Math.min(view.xOf(events[at + END]), view.width) - left, 1);
          const row = events[at + ROW];
          context.globalAlpha = view.chosen === undefined || view.chosen === row ? 1 : 0.2;
          context.fillStyle = colours[row] ??= colourOf(rows[row].name);
          context.fillRect(left, top, width > 3 ? width - 0.5 : width, LANE_HEIGHT - 1);
          if (width > NARROWEST_NAMED) {
            context.save();
            context.clip(new Path2D(`M${left} ${top}h${width - 3}v${LANE_HEIGHT}H${left}z`));
            context.fillStyle = '#111';
            context.fillText(rows[row].name, left + 3, top + LANE_HEIGHT / 2);
            context.restore();
          }
          at = Math.max(firstAfter(events, EVENT, END, view.timeAt(left + width)), at + EVENT);
        }
      });
    },
    explain(x, y, view) {
      const events = lanes[Math.floor(y / LANE_HEIGHT)] ?? [];
      const at = firstAfter(events, EVENT, END, view.timeAt(x - 1));
      if (!(events[at + BEGIN] <= view.timeAt(x + 1))) return undefined;
      const { name, category } = rows[events[at + ROW]];
      const times = `${showTime(events[at + END] - events[at + BEGIN])}, from ${showTime(events[at + BEGIN])}`;
      return `${name}\n${category}: ${times}\n${notes[events[at + NOTE]]}`;
    },
  };
}

export function statTrack({ name, peak, peakTime, samples }: Model['stats'][number]): Track {
  const height = 48;
  const sampleAt = (time: number): number => Math.max(firstAfter(samples, SAMPLE, TIME, time) - SAMPLE, 0);
  return {
    label: [name, element('small', {}, `peak ${showBytes(peak)}`)],
    height,
    draw(context, view) {
      context.fillStyle = '#4a90d9aa';
      for (let x = 0, at = sampleAt(view.begin); x < view.width; x++) {
        // A column shows the most that it covers, so that no spike is lost.
        let most = samples[at + BYTES];
        for (const end = view.timeAt(x + 1); samples[at + SAMPLE + TIME] <= end;) {
          most = Math.max(most, samples[(at += SAMPLE) + BYTES]);
        }
        context.fillRect(x, height, 1, (-height * Math.max(most, 0)) / (peak || 1));
      }
      context.fillStyle = '#d9534f';
      context.fillRect(view.xOf(peakTime) - 1, 0, 2, height);
    },
    explain: (x, _, view) => `${showBytes(samples[sampleAt(view.timeAt(x)) + BYTES])} at ${showTime(view.timeAt(x))}`,
  };
}
