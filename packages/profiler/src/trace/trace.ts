import type { Activity } from '@heddle/hip-callbacks';
import { optionChecker } from '@heddle/types';
import { findingsOf } from '../report/findings.js';
import { reportHtml } from '../report/html.js';
import { chromeJson } from './chrome-json.js';
import type { TraceData } from './data.js';
import { kernelsOf, type KernelTotal } from './kernels.js';
import { findRuns } from './runs.js';
import { type Total, type TotalsFilter, totalsOf } from './totals.js';
import { writeWhole } from './write-file.js';

/** What a profile heard, with ways to add it up and to write it out. */
export interface Trace extends TraceData {
  /** Adds up the events by domain, op and label. The longest wall time comes first. */
  totals(filter?: TotalsFilter): Total[];

  /** What each kernel and interpreted step costs in one warm run, slowest first. The report's table shows the same. */
  kernels(): KernelTotal[];

  /** The sentences with which the report opens. They are for people, and their wording may change. */
  findings(): string[];

  /** Writes Chrome trace JSON, for Perfetto. The file appears whole or not at all. */
  writeJson(file: string | URL): Promise<void>;

  /**
   * Writes a report that a browser opens with nothing else: findings, timeline, totals and memory. It appears whole
   * or not at all. The default title names the model, its target and its runs.
   */
  writeHtml(file: string | URL, options?: { readonly title?: string }): Promise<void>;
}

const checkFilter = optionChecker<TotalsFilter>('trace.totals()', { domain: true, op: true });
const checkHtmlOptions = optionChecker<{ title?: string }>('trace.writeHtml()', { title: true });

/** Puts the events in order, in place, and gives the data its methods. */
export function makeTrace(heard: Omit<TraceData, 'threads'> & { events: Activity[] }): Trace {
  // Of two that begin together the outer comes first: it is the longer, or failing that, has the earlier id.
  heard.events.sort((a, b) => a.begin - b.begin || b.end - a.end || a.correlationId - b.correlationId);
  const threads = new Map<number, Activity['thread']>();
  for (const { thread } of heard.events) threads.set(thread.id, thread);
  const data: TraceData = { ...heard, threads: [...threads.values()].sort((a, b) => a.id - b.id) };
  return {
    ...data,
    totals(filter = {}) {
      checkFilter(filter);
      return totalsOf(data.events, filter);
    },
    kernels: () => kernelsOf(findRuns(data.events)).map(({ total }) => total),
    findings: () => findingsOf(data, findRuns(data.events)).map(({ text }) => text),
    writeJson: (file) => writeWhole(file, chromeJson(data)),
    writeHtml(file, options) {
      checkHtmlOptions(options);
      return writeWhole(file, reportHtml(data, undefined, options?.title));
    },
  };
}
