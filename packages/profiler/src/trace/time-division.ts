// Divides a profile's time among the kinds of work.
import type { Activity } from '@heddle/hip-callbacks';
import { wallNsOf, type Work, workOf } from './activities.js';

/**
 * The nanoseconds of each kind of work. Each moment counts once, for the open event that began last: code may be
 * generated within the packing of weights, which itself lies within a compile. Workers start in the background, so that
 * counts only while nothing else goes on. The events must be in order of `begin`.
 */
export function divideTime(events: readonly Activity[]): Record<Work, number> {
  const times = { kernel: 0, loading: 0, compiling: 0, starting: 0 };
  const work = events.filter((event) => workOf(event) !== undefined);
  const open: Activity[] = [];
  let now = -Infinity;
  function advanceTo(time: number): void {
    for (let latest = open.at(-1); latest && now < time; latest = open.at(-1)) {
      const until = Math.max(Math.min(latest.end, time), now);
      times[workOf(latest) as Work] += until - now;
      now = until;
      if (latest.end <= now) open.pop();
    }
    now = time;
  }
  const foreground = work.filter((event) => workOf(event) !== 'starting');
  for (const event of foreground) {
    advanceTo(event.begin);
    open.push(event);
  }
  advanceTo(Infinity);
  return { ...times, starting: wallNsOf(work) - wallNsOf(foreground) };
}
