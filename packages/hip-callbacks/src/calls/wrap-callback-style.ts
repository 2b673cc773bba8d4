// Traces a function that reports its outcome to an error-first callback, as those of `node:fs` do.
import type { CallInfo } from '../call.js';
import type { OpEntry } from '../table/op.js';
import { contextStorage, currentContext, isAsyncContextEnabled } from './async-context.js';
import type { Body } from './new-call.js';
import { OpenCall } from './open-call.js';
import { type Describe, describeCall, wrap } from './wrap.js';

export function wrapCallbackStyle(entry: OpEntry, body: Body, describe: Describe | undefined): Body {
  const withoutCallback = wrap(entry, body, describe);

  function wrapped(this: unknown, ...args: unknown[]): unknown {
    return entry.isTraced() ? traced.apply(this, args) : body.apply(this, args);
  }

  function traced(this: unknown, ...args: unknown[]): unknown {
    if (typeof args.at(-1) !== 'function') return withoutCallback.apply(this, args);
    return runUntilCallback(entry, describe && describeCall(entry, describe, this, args), body, this, args);
  }

  // `util.promisify` reads symbol-keyed properties, for example to name the two results of `fs.read`.
  for (const key of Object.getOwnPropertySymbols(body)) {
    Object.defineProperty(wrapped, key, Object.getOwnPropertyDescriptor(body, key)!);
  }
  return Object.defineProperties(wrapped, { name: { value: body.name }, length: { value: body.length } });
}

function runUntilCallback(
  entry: OpEntry,
  info: CallInfo | undefined,
  body: Body,
  self: unknown,
  args: unknown[],
): unknown {
  const callback = args.at(-1) as Body;
  const callersContext = currentContext();
  const call = new OpenCall(entry, info, args);

  function endAndCallBack(this: unknown, ...outcome: unknown[]): unknown {
    const [error, result] = outcome;
    if (error) call.fail(error);
    else call.end(result);
    // The callback continues the caller's work, even if the API calls it from a queue that another request drives.
    const callBack = (): unknown => callback.apply(this, outcome);
    return isAsyncContextEnabled() ? contextStorage().run(callersContext, callBack) : callBack();
  }
  // Some APIs choose what to pass by the number of parameters that the callback declares.
  Object.defineProperty(endAndCallBack, 'length', { value: callback.length });

  return call.runBody(args, () => {
    try {
      return body.apply(self, [...args.slice(0, -1), endAndCallBack]);
    } catch (error) {
      call.fail(error);
      throw error;
    } finally {
      call.suspend();
    }
  });
}
