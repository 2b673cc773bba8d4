export { Phase } from './call.js';
export type { ActivityHook, Call, Callback, CallInfo, Metadata, Scope, TimedCall } from './call.js';
export { currentCorrelationId, popExternalId, pushExternalId } from './calls/correlation.js';
export { defineDomain, type Domain, type FinishedCall } from './domain.js';
export {
  type ActivityBatch,
  type ActivityRecording,
  recordActivity,
  type RecordingOptions,
} from './recording/recording.js';
export type { Activity } from './recording/records.js';
export type { DomainOptions } from './table/definition.js';
export { setThreadRecorded } from './table/op.js';
export { domainOf, type MethodName, traceObject } from './trace-object.js';
