export { Phase } from './call.js';
export type { ActivityHook, Call, Callback, CallInfo, Metadata, Scope, TimedCall } from './call.js';
export { currentCorrelationId, popExternalId, pushExternalId } from './correlation.js';
export type { DomainOptions } from './definition.js';
export { defineDomain, type Domain, type FinishedCall } from './domain.js';
export { setThreadRecorded } from './op.js';
export { type ActivityBatch, type ActivityRecording, recordActivity, type RecordingOptions } from './recording.js';
export type { Activity } from './records.js';
export { domainOf, type MethodName, traceObject } from './trace-object.js';
