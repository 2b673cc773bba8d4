export { Phase } from './call.js';
export type {
  ActivityHook,
  Call,
  Callback,
  CallInfo,
  FinishedCall,
  Metadata,
  Scope,
  Subscriber,
  TimedCall,
} from './call.js';
export { type AsyncContextHandle, enableAsyncContext, isAsyncContextEnabled } from './calls/async-context.js';
export { currentCorrelationId, enterWithCorrelationId, runWithCorrelationId } from './calls/correlation.js';
export { popExternalId, pushExternalId } from './calls/external-ids.js';
export { defineDomain, type Domain } from './domain.js';
export {
  type ActivityBatch,
  type ActivityRecording,
  recordActivity,
  type RecordingOptions,
} from './recording/recording.js';
export type { Activity } from './recording/records.js';
export type { DomainOptions } from './table/definition.js';
export { setThreadRecorded, subscribeToAll } from './table/op.js';
export type { Subscription } from './table/subscribers.js';
export { domainOf, type MethodName, traceObject, type TraceObjectOptions } from './trace-object.js';
