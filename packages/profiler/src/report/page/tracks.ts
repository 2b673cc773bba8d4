// The tracks that are not a thread's: the ruler, and each stat or counter.
import { showBytes, showTime } from '../format.js';
import { element } from './elements.js';
import { firstAfter, type Model } from './model.js';
import type { Track } from './view.js';

const RULER_HEIGHT = 18;
const STAT_HEIGHT = 36;
/** The least distance between two ticks, which leaves room for a label. */
const TICK_PIXELS = 90;

export const ruler: Track = {
  label: [],
  height: RULER_HEIGHT,
  draw(context, view) {
    const least = (view.span * TICK_PIXELS) / view.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((multiple) => power * multiple >= least) ?? 10);
    const [unit, name] = step >= 1e8 ? [1e9, 's'] : [1e6, 'ms'];
    const digits = Math.max(Math.ceil(Math.log10(unit / step) - 1e-9), 0);
    for (let time = Math.ceil(view.begin / step) * step; time < view.begin + view.span; time += step) {
      context.fillRect(view.xOf(time), 2, 1, RULER_HEIGHT);
      context.fillText(`${(time / unit).toFixed(digits)} ${name}`, view.xOf(time) + 4, RULER_HEIGHT / 2);
    }
  },
};

export function statTrack({ name, unit, peak, peakTime, samples }: Model['stats'][number]): Track {
  const show = unit === 'bytes' ? showBytes : showTime;
  const timeOf = (sample: number): number => samples[2 * sample];
  const valueOf = (sample: number): number => samples[2 * sample + 1];
  const sampleAt = (time: number): number => Math.max(firstAfter(samples.length / 2, timeOf, time) - 1, 0);
  return {
    label: [name, element('small', {}, `peak ${show(peak)}`)],
    height: STAT_HEIGHT,
    draw(context, view) {
      context.fillStyle = '#4a90d9aa';
      for (let x = 0, at = sampleAt(view.begin); x < view.width; x++) {
        // A column shows the most that it covers, so that no spike is lost.
        let most = valueOf(at);
        for (const end = view.timeAt(x + 1); timeOf(at + 1) <= end;) most = Math.max(most, valueOf(++at));
        context.fillRect(x, STAT_HEIGHT, 1, (-STAT_HEIGHT * Math.max(most, 0)) / (peak || 1));
      }
      context.fillStyle = '#d9534f';
      context.fillRect(view.xOf(peakTime) - 1, 0, 2, STAT_HEIGHT);
    },
    explain: (x, _, view) => `${show(valueOf(sampleAt(view.timeAt(x))))} at ${showTime(view.timeAt(x))}`,
  };
}
