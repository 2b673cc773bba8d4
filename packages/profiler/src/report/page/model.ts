// Reads what the page carries. An event is known by its position among all events, which are in order of `begin`.
import { EVENT_FIELDS, type Part, type Row, type Stat } from '../data.js';

export interface Model {
  readonly summary: Extract<Part, { kind: 'summary' }>;
  readonly rows: Row[];
  readonly kernels: Row[];
  readonly notes: string[];
  /** What the events of each row are called outside the table. */
  readonly captions: string[];
  /** A column for each field. */
  readonly events: Record<(typeof EVENT_FIELDS)[number] | 'end', Float64Array>;
  /** The samples are a time and a value, in turn. */
  readonly stats: (Stat & { readonly samples: number[] })[];
}

function append<T>(list: T[], values: readonly T[]): void {
  for (const value of values) list.push(value);
}

/** Rows that share a name are told apart by their ops, as in "load model.onnx". Kernels and spans keep their names. */
function captionsOf({ rows, kernels }: Model): string[] {
  const counts = new Map<string, number>();
  for (const { name } of rows) counts.set(name, (counts.get(name) ?? 0) + 1);
  for (const { name } of kernels) counts.set(name, 1);
  return rows.map(({ name, category }) =>
    counts.get(name) === 1 || category.startsWith('span.') ? name : `${category.split('.').at(-1)} ${name}`,
  );
}

/** Joins the parts that the page carries. The summary is the first. */
export function readModel(): Model {
  const parts = Array.from(document.querySelectorAll('script[type="application/json"]'), (element) => {
    element.remove();
    return JSON.parse(element.textContent) as Part;
  });
  const summary = parts[0] as Model['summary'];
  const columns = EVENT_FIELDS.map(() => new Float64Array(summary.events));
  const events = Object.fromEntries(EVENT_FIELDS.map((field, i) => [field, columns[i]])) as Model['events'];
  const model: Model = { summary, rows: [], kernels: [], notes: [], captions: [], events, stats: [] };
  const { stats } = model;
  let event = 0;
  for (const part of parts) {
    if (part.kind === 'rows' || part.kind === 'kernels') append(model[part.kind], part.values);
    else if (part.kind === 'notes') append(model.notes, part.values);
    else if (part.kind === 'stat') stats.push({ ...part, samples: [] });
    else if (part.kind === 'samples') append(stats[stats.length - 1].samples, part.values);
    else if (part.kind === 'events') {
      for (let at = 0; at < part.values.length; event++)
        for (const column of columns) column[event] = part.values[at++];
    }
  }
  events.end = events.begin.map((begin, i) => begin + events.duration[i]);
  append(model.captions, captionsOf(model));
  return model;
}

/** The first position below `length` whose time is after `time`, or else `length`. The times must never fall. */
export function firstAfter(length: number, timeAt: (position: number) => number, time: number): number {
  let low = 0;
  for (let high = length; low < high;) {
    const middle = (low + high) >>> 1;
    if (timeAt(middle) > time) high = middle;
    else low = middle + 1;
  }
  return low;
}
