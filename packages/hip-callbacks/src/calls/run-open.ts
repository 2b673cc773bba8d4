// The general way to run a wrapped call, for any mix of listeners, recordings, observer and async context.
import type { CallInfo } from '../call.js';
import type { OpEntry } from '../table/op.js';
import type { Body } from './new-call.js';
import { OpenCall } from './open-call.js';
import { endWhenSettled, isAwaited } from './promises.js';

export function runOpen(
  entry: OpEntry,
  info: CallInfo | undefined,
  body: Body,
  self: unknown,
  args: unknown[],
): unknown {
  const call = new OpenCall(entry, info, args);
  return call.needsRunBody() ? runInContext(call, body, self, args) : run(call, body, self, args);
}

// This is a function of its own because a closure in `runOpen` would make V8 allocate on every call, used or not.
function runInContext(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  return call.runBody(args, () => run(call, body, self, args));
}

function run(call: OpenCall, body: Body, self: unknown, args: unknown[]): unknown {
  let result: unknown;
  try {
    result = body.apply(self, args);
  } catch (error) {
    call.fail(error);
    throw error;
  }
  if (isAwaited(result)) return endWhenSettled(call, result);
  call.end(result);
  return result;
}
