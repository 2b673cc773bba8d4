export { type SharedBlock, sharedBlock } from './block.js';
export { nowNs } from './clock.js';
export { type Counter, counter } from './counter.js';
export { type EventBatch, type EventListener, type EventLog, eventLog, type EventLogOptions } from './event-log.js';
export { type Histogram, histogram, type HistogramValue } from './histogram.js';
export { type PerThread, perThread, type Recording } from './per-thread.js';
export { attach, registryHandle } from './registry/attach.js';
export type { Limits } from './registry/limits.js';
export { isAttached, onAttach, type RegistryHandle, registryLimits } from './registry/registry.js';
export { intern, internedString } from './registry/strings.js';
export { type SeriesTotal, seriesTotals } from './series.js';
export type { Layout, Struct } from './storage/layout.js';
export type { Labels } from './storage/tally.js';
export {
  currentThread,
  setThreadName,
  threadExits,
  type ThreadInfo,
  threads,
  type ThreadValue,
} from './threads/threads.js';
