// Domains that the profiler has never heard of, and profiles of them whose times are exact.
import { defineDomain } from '@heddle/hip-callbacks';
import { nowNs } from '@heddle/per-thread';
import { startProfile } from '@heddle/profiler';

export const MS = 1e6;
export const engine = defineDomain('engine', ['kernel', 'run', 'compile', 'target', 'warm-up', 'call'], {
  attributes: { kernel: ['flops', 'bytes'] },
});
export const session = defineDomain('session', ['load', 'run', 'interpreted']);

/**
 * A profile of 20 ms or a little more. `script` gets a function that adds an event between two times in milliseconds,
 * and gives its id.
 */
export function staged(script, profile = startProfile()) {
  using _ = profile;
  const start = nowNs();
  while (nowNs() < start + 20 * MS);
  script((domain, op, label, from, to, info) =>
    domain.report(op, {
      label,
      begin: start + Math.round(from * MS),
      end: start + Math.round(to * MS),
      async: false,
      ...info,
    }),
  );
  return profile.stop();
}

/** A model is loaded and runs three times. In the first run `dot` is the slowest, and later the interpreted `sort`. */
export const coldAndWarm = (target = 'avx2 (the best here)') =>
  staged((at) => {
    at(session, 'load', 'net', 0, 1);
    at(engine, 'compile', 'net', 1, 3);
    at(engine, 'warm-up', 'workers', 2, 3.5);
    for (const [from, start, dot] of [
      [1, 3.5, 6],
      [12.5, 12.5, 0.5],
      [16.25, 16.25, 0.5],
    ]) {
      const end = start + dot;
      at(session, 'run', 'net', from, end + (from === 1 ? 3 : 3.25), { detail: target, async: true });
      const causeId = at(engine, 'run', 'net', start, end + 1);
      at(engine, 'kernel', 'dot', start, end, { causeId, attributes: [1e6, 1e3] });
      for (const offset of [0, 0.5]) at(engine, 'kernel', 'exp', end + offset, end + offset + 0.5, { causeId });
      at(session, 'interpreted', 'sort', end + 1, end + 3);
    }
  });
