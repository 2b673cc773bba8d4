export type { Level } from './levels.js';
export type { LabelledMemory } from './memory/holdings.js';
export type { MemorySample, MemoryTrack } from './memory/watch.js';
export { type Profile, type ProfileOptions, startProfile } from './profile.js';
export { beginSpan, endSpan, type OpenSpan, span, type SpanOptions } from './span.js';
export type { CounterSample, CounterTrack, TraceData } from './trace/data.js';
export type { KernelTotal } from './trace/kernels.js';
export type { Total, TotalsFilter } from './trace/totals.js';
export type { Trace } from './trace/trace.js';
