import { type Activity, type ActivityRecording, recordActivity } from '@heddle/hip-callbacks';
import { isBeginning } from '../span.js';

/** What the calls of one domain, op and label have added up to. */
export interface CallSums {
  readonly labels: { readonly domain: string; readonly op: string; readonly label: string };
  count: number;
  failed: number;
  seconds: number;
  readonly attributes: Map<string, number>;
}

/** Stands for all the labels of an op past its limit. */
const OTHER = '(other)';
/** Often enough that adding up a busy process's records never holds its event loop for long. */
const ADD_EVERY_MS = 100;

/** Keeps running sums of the calls on every thread, in bounded memory. */
export class CallTally {
  readonly #recordings: ActivityRecording[] = [];
  readonly #byOp = new Map<string, Map<string, CallSums>>();
  readonly #maxLabels: number;
  readonly #timer: NodeJS.Timeout;
  #failure: { error: unknown } | undefined;
  #dropped = 0;

  constructor(domains: readonly string[] | undefined, maxLabels: number) {
    this.#maxLabels = maxLabels;
    try {
      for (const domain of new Set(domains ?? [undefined])) this.#recordings.push(recordActivity({ domain }));
    } catch (error) {
      for (const recording of this.#recordings) recording[Symbol.dispose]();
      throw error;
    }
    this.#timer = setInterval(() => this.#collect(), ADD_EVERY_MS).unref();
  }

  read(): { sums: CallSums[]; dropped: number } {
    this.#collect();
    if (this.#failure) throw this.#failure.error;
    return { sums: [...this.#byOp.values()].flatMap((byLabel) => [...byLabel.values()]), dropped: this.#dropped };
  }

  stop(): void {
    clearInterval(this.#timer);
    for (const recording of this.#recordings.splice(0)) recording[Symbol.dispose]();
  }

  #collect(): void {
    try {
      for (const recording of this.#recordings) {
        const { records, dropped } = recording.take();
        this.#dropped += dropped;
        for (const record of records) if (!isBeginning(record)) this.#add(record);
      }
    } catch (error) {
      // Thrown from a timer, it would end the program. The next scrape reports it.
      this.#failure = { error };
      this.stop();
    }
  }

  #add({ domain, op, label: given = '', begin, end, failed, attributes }: Activity): void {
    const key = `${domain.length} ${domain}${op}`;
    let byLabel = this.#byOp.get(key);
    if (!byLabel) this.#byOp.set(key, (byLabel = new Map()));
    const label = given === '' || byLabel.has(given) || byLabel.size < this.#maxLabels ? given : OTHER;
    let sums = byLabel.get(label);
    if (!sums) {
      sums = { labels: { domain, op, label }, count: 0, failed: 0, seconds: 0, attributes: new Map() };
      byLabel.set(label, sums);
    }
    sums.count++;
    sums.failed += Number(failed);
    sums.seconds += (end - begin) / 1e9;
    for (const name in attributes) sums.attributes.set(name, (sums.attributes.get(name) ?? 0) + attributes[name]);
  }
}
