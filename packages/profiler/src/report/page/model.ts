import type { Part, Row, Stat } from '../data.js';

export interface Thread {
  readonly name: string;
  /** The begin, end, row and note of each event, in turn. */
  readonly lanes: number[][];
}

export interface Model {
  summary: Extract<Part, { kind: 'summary' }>;
  readonly rows: Row[];
  readonly notes: string[];
  readonly threads: Thread[];
  /** The samples are a time and a number of bytes, in turn. */
  readonly stats: (Stat & { readonly samples: number[] })[];
}

function append<T>(list: T[], values: readonly T[]): void {
  for (const value of values) list.push(value);
}

/** Joins the parts that the page carries. The summary is the first. */
export function readModel(): Model {
  const parts = Array.from(document.querySelectorAll('script[type="application/json"]'), (element) => {
    element.remove();
    return JSON.parse(element.textContent) as Part;
  });
  const model: Model = { summary: parts[0] as Model['summary'], rows: [], notes: [], threads: [], stats: [] };
  const { threads, stats } = model;
  for (const part of parts) {
    if (part.kind === 'rows') append(model.rows, part.values);
    else if (part.kind === 'notes') append(model.notes, part.values);
    else if (part.kind === 'thread') threads.push({ name: part.name, lanes: [] });
    else if (part.kind === 'lane') append((threads[threads.length - 1].lanes[part.index] ??= []), part.values);
    else if (part.kind === 'stat') stats.push({ ...part, samples: [] });
    else if (part.kind === 'samples') append(stats[stats.length - 1].samples, part.values);
  }
  return model;
}

/** Among records of `stride` numbers whose `field` rises, the index of the first where that is above `time`. */
export function firstAfter(values: readonly number[], stride: number, field: number, time: number): number {
  let low = 0;
  for (let high = values.length / stride; low < high;) {
    const middle = (low + high) >>> 1;
    if (values[middle * stride + field] > time) high = middle;
    else low = middle + 1;
  }
  return low * stride;
}
