import { AsyncLocalStorage } from 'node:async_hooks';
import { tracingChannel } from 'node:diagnostics_channel';
import { defineDomain, enableAsyncContext } from '@heddle/hip-callbacks';
import { batched, comparisonSuite, expectEqual } from '../harness/comparisons.js';

const BATCH = 10_000;
const add = (a: number, b: number): number => (a + b) | 0;
const SUM = (BATCH * (BATCH - 1)) / 2;

// Each case has its own copy of the loop. V8 would optimise a shared one for whichever case ran first.
export const callbacks = comparisonSuite('hip-callbacks', "a wrapped call, beside Node's tracingChannel.traceSync", [
  {
    name: 'a wrapped call, tracing off',
    beside: 'traceSync, no subscriber',
    atMost: 0.25,
    prepare() {
      const wrapped = defineDomain('bench-off', ['add']).wrap('add', add);
      const channel = tracingChannel('bench-off');
      return {
        ours: batched(BATCH, (count) => {
          let sum = 0;
          for (let i = 0; i < count; i++) sum = wrapped(sum, i);
          expectEqual('The sum', sum, SUM);
        }),
        theirs: batched(BATCH, (count) => {
          let sum = 0;
          for (let i = 0; i < count; i++) sum = channel.traceSync(add, {}, undefined, sum, i);
          expectEqual('The sum', sum, SUM);
        }),
      };
    },
  },
  {
    name: 'a wrapped call with a callback',
    beside: 'traceSync, one subscriber',
    atMost: 1,
    prepare() {
      const domain = defineDomain('bench-on', ['add']);
      const wrapped = domain.wrap('add', add);
      const channel = tracingChannel('bench-on');
      let heard = 0;
      const hear = (): void => void heard++;
      domain.setCallback('add', hear);
      channel.start.subscribe(hear);
      channel.end.subscribe(hear);
      return {
        ours: batched(BATCH, (count) => {
          let sum = (heard = 0);
          for (let i = 0; i < count; i++) sum = wrapped(sum, i);
          expectEqual('The sum and the callbacks', sum + heard, SUM + 2 * count);
        }),
        theirs: batched(BATCH, (count) => {
          let sum = (heard = 0);
          for (let i = 0; i < count; i++) sum = channel.traceSync(add, {}, undefined, sum, i);
          expectEqual('The sum and the messages', sum + heard, SUM + 2 * count);
        }),
      };
    },
  },
  {
    name: 'a wrapped call with a callback and async context',
    beside: 'traceSync, one subscriber and a store',
    prepare() {
      const domain = defineDomain('bench-context', ['add']);
      const wrapped = domain.wrap('add', add);
      const channel = tracingChannel<object>('bench-context');
      const storage = new AsyncLocalStorage<object>();
      const context = enableAsyncContext();
      let heard = 0;
      const hear = (): void => void heard++;
      domain.setCallback('add', hear);
      channel.start.bindStore(storage);
      channel.start.subscribe(hear);
      channel.end.subscribe(hear);
      return {
        ours: batched(BATCH, (count) => {
          let sum = (heard = 0);
          for (let i = 0; i < count; i++) sum = wrapped(sum, i);
          expectEqual('The sum and the callbacks', sum + heard, SUM + 2 * count);
        }),
        theirs: batched(BATCH, (count) => {
          let sum = (heard = 0);
          for (let i = 0; i < count; i++) sum = channel.traceSync(add, {}, undefined, sum, i);
          expectEqual('The sum and the messages', sum + heard, SUM + 2 * count);
        }),
        // An enabled storage would slow down the promises of every later suite.
        finish() {
          context.stop();
          storage.disable();
        },
      };
    },
  },
]);
