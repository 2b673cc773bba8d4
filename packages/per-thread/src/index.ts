export { type SharedBlock, sharedBlock } from './block.js';
export { nowNs } from './clock.js';
export { type EventBatch, type EventListener, type EventLog, eventLog, type EventLogOptions } from './event-log.js';
export { type Counter, counter } from './metrics/counter.js';
export { type Gauge, gauge } from './metrics/gauge.js';
export { type Histogram, histogram, type HistogramOptions, type HistogramValue } from './metrics/histogram.js';
export type { Labels } from './metrics/labels.js';
export type { Labelled, MetricOptions } from './metrics/metric.js';
export { type SeriesTotal, seriesTotals } from './metrics/series.js';
export { type PerThread, perThread, type Recording } from './per-thread.js';
export { attach, registryHandle } from './registry/attach.js';
export type { Limits } from './registry/limits.js';
export { isAttached, onAttach, type RegistryHandle, registryLimits } from './registry/registry.js';
export { intern, internedString } from './registry/strings.js';
export type { Layout, Struct } from './storage/layout.js';
export {
  currentThread,
  setThreadName,
  threadExits,
  type ThreadInfo,
  threads,
  type ThreadValue,
} from './threads/threads.js';
