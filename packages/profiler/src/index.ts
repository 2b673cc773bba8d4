export type { LabelledMemory } from './holdings.js';
export type { Level } from './levels.js';
export type { MemorySample, MemoryTrack } from './memory.js';
export { type Profile, type ProfileOptions, startProfile } from './profile.js';
export { beginSpan, endSpan, type OpenSpan, span, type SpanOptions } from './span.js';
export type { Total, TotalsFilter } from './totals.js';
export type { Trace } from './trace.js';
