export { type Collector, type CollectorOptions, registerCollector } from './collector.js';
export type { Figure } from './readings.js';
