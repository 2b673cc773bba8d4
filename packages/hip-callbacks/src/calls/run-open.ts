// The general way to run a wrapped call, for any mix of callback, activity hook, recordings and observer.
import type { CallInfo } from '../call.js';
import type { OpEntry } from '../table/op.js';
import type { Body } from './new-call.js';
import { OpenCall } from './open-call.js';
import { endOnSettling, isAwaited } from './settling.js';

export function runOpen(
  entry: OpEntry,
  info: CallInfo | undefined,
  body: Body,
  self: unknown,
  args: unknown[],
): unknown {
  const call = new OpenCall(entry, info, args);
  return entry.isObserved() ? runObserved(call, body, self, args) : run(call, body, self, args);
}

// Kept out of its caller, where its closure would make every call allocate a context.
function runObserved(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  return call.observe(args).startAround(() => run(call, body, self, args));
}

function run(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  let result: unknown;
  try {
    result = body.apply(self, args);
  } catch (error) {
    call.fail(error);
    throw error;
  }
  if (isAwaited(result)) return endOnSettling(call, result);
  call.end(result);
  return result;
}
