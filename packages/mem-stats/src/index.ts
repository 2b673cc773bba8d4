export type { AllocatorOptions, ChunkSource } from './allocator-options.js';
export type { Block } from './block.js';
export { type AllocatorSnapshot, CachingAllocator } from './caching-allocator.js';
export type { StatKey } from './catalog.js';
export { type ChangeBatch, type ChangeListener, listenToChanges, type StatChange, type StatSample } from './changes.js';
export type { AllocatorEvent, AllocatorHistory } from './history.js';
export type { Holding } from './holdings.js';
export { declareStat, deviceStat, hostStat, listStats, type Stat, type StatOptions } from './stat.js';
export { memorySummary, type SummaryOptions } from './summary.js';
