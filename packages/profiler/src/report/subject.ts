// What a profile is of: its models, their targets and their runs.
import type { Activity } from '@heddle/hip-callbacks';
import type { Runs } from '../trace/runs.js';
import { showCount, showList } from './format.js';

const MOST_NAMES = 3;

/**
 * The targets that the runs used, each with the reason for its choice if an event gives one. The detail of a `run` is
 * its target. That, or the detail of a `target` event with the same label, may add the reason: "avx2 (the reason)".
 */
export function targetsOf(events: readonly Activity[], { byName }: Runs): Map<string, string | undefined> {
  const parse = (details: (string | undefined)[]): (readonly [string, string | undefined])[] =>
    [...new Set(details)].flatMap((detail) => {
      const match = /^(\S+)(?: \((.*)\))?$/s.exec(detail ?? '');
      return match ? [[match[1], match[2]] as const] : [];
    });
  const used = parse([...byName.values()].flat().map(({ event }) => event.detail));
  const chosen = parse(events.filter(({ op, label }) => op === 'target' && byName.has(label)).map((e) => e.detail));
  const reasons = new Map([...chosen, ...used].filter(([, reason]) => reason));
  return new Map(used.map(([name]) => [name, reasons.get(name)]));
}

/** Such as "model.onnx on avx2, 11 runs". It is undefined for a profile without runs. */
export function subjectOf(events: readonly Activity[], runs: Runs): string | undefined {
  if (runs.byName.size === 0) return undefined;
  const names = Array.from(runs.byName.keys(), (name) => name || 'unnamed');
  const shown = names.length > MOST_NAMES ? [...names.slice(0, 2), `${names.length - 2} more`] : names;
  const targets = showList([...targetsOf(events, runs).keys()]);
  const count = [...runs.byName.values()].flat().length;
  return `${showList(shown)}${targets && ` on ${targets}`}, ${showCount(count, 'run')}`;
}
