// The short way to run a wrapped call that only recordings want, which needs no `OpenCall`.
import { nowNs } from '@heddle/per-thread';
import { record } from '../recording/recording.js';
import type { OpEntry } from '../table/op.js';
import { popCall, pushCall } from './correlation.js';
import type { Body, MutableCall } from './new-call.js';
import { endWhenSettled, isAwaited, type Pending } from './promises.js';

export function runRecorded(
  entry: OpEntry,
  call: MutableCall,
  recordings: number,
  body: Body,
  self: unknown,
  args: unknown[],
): unknown {
  const depth = pushCall(call.correlationId);
  let result: unknown;
  call.begin = nowNs();
  try {
    result = body.apply(self, args);
  } catch (error) {
    exitRecorded(entry, call, recordings, depth, true, false);
    throw error;
  }
  if (isAwaited(result)) return endWhenSettled(pendingRecord(entry, call, recordings, depth), result);
  exitRecorded(entry, call, recordings, depth, false, false);
  return result;
}

function exitRecorded(
  entry: OpEntry,
  call: MutableCall,
  recordings: number,
  depth: number,
  failed: boolean,
  async: boolean,
): void {
  call.end = nowNs();
  call.failed = failed;
  record(entry.kind, call, recordings, async);
  popCall(call.correlationId, depth);
}

function pendingRecord(entry: OpEntry, call: MutableCall, recordings: number, depth: number): Pending {
  return {
    suspend: () => popCall(call.correlationId, depth),
    end: () => exitRecorded(entry, call, recordings, depth, false, true),
    fail: () => exitRecorded(entry, call, recordings, depth, true, true),
  };
}
