import { constants, type PerformanceEntry, PerformanceObserver } from 'node:perf_hooks';
import { runWithCorrelationId } from '@heddle/hip-callbacks';
import { performanceOriginNs } from '../clock.js';
import { nodeDomain } from './domain.js';

const KINDS: Readonly<Record<number, string>> = {
  [constants.NODE_PERFORMANCE_GC_MINOR]: 'minor GC',
  [constants.NODE_PERFORMANCE_GC_MAJOR]: 'major GC',
  [constants.NODE_PERFORMANCE_GC_INCREMENTAL]: 'incremental GC',
  [constants.NODE_PERFORMANCE_GC_WEAKCB]: 'weak callbacks GC',
};

function report(entries: readonly PerformanceEntry[]): void {
  const origin = performanceOriginNs();
  // A collection is nobody's child: the call that it interrupts need not be the one that made the garbage.
  runWithCorrelationId(0, () => {
    for (const entry of entries) {
      const { kind } = (entry as PerformanceEntry & { detail: { kind: number } }).detail;
      const begin = origin + Math.round(entry.startTime * 1e6);
      const end = begin + Math.round(entry.duration * 1e6);
      nodeDomain.report('gc', { begin, end, label: KINDS[kind] ?? 'GC', async: false });
    }
  });
}

/** Records this thread's garbage collections. Node announces each one on a later turn of the event loop. */
export class GcObserver {
  readonly #observer = new PerformanceObserver((list) => report(list.getEntries()));

  constructor() {
    this.#observer.observe({ type: 'gc' });
  }

  /** Records the collections that Node has announced but not yet delivered. */
  flush(): void {
    report(this.#observer.takeRecords());
  }

  disconnect(): void {
    this.#observer.disconnect();
  }
}
