import { type TracingChannel, tracingChannel } from 'node:diagnostics_channel';
import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { TRACING } from '#tracing';
import type { Call } from './call.js';
import { type Domain, entriesOf } from './domain.js';
import type { Observation, Observer } from './table/observer.js';

/** What subscribers receive. All events of one call share one message, to which they may add state of their own. */
export interface ChannelMessage<Op extends string = string> extends Omit<
  Call<Op>,
  'phase' | 'args' | 'result' | 'error' | 'failed'
> {
  /** The call's arguments. A scope has them only if its `info` does. */
  readonly args: readonly unknown[] | undefined;
  /** Present once the call has returned, or its promise has resolved. */
  result?: unknown;
  /** Present once the call has thrown, or its promise has rejected. */
  error?: unknown;
}

/** A domain's link to its channels. */
export interface Publication extends Disposable {
  /** Publishes no new calls, unless another publication of the domain is open. Open calls still get their events. */
  stop(): void;
}

type Channels = TracingChannel<unknown, ChannelMessage>;

/** Publishes one call's events in the order of `traceSync`, or of `tracePromise` once it is suspended. */
class PublishedCall implements Observation {
  readonly #channels: Channels;
  readonly #message: ChannelMessage;
  #suspended = false;

  constructor(channels: Channels, message: ChannelMessage) {
    this.#channels = channels;
    this.#message = message;
  }

  start(): void {
    this.#channels.start.publish(this.#message);
  }

  startAround<T>(body: () => T): T {
    return this.#channels.start.runStores(this.#message, body) as T;
  }

  suspend(): void {
    this.#suspended = true;
    this.#channels.end.publish(this.#message);
  }

  exit(call: Call): void {
    const channels = this.#channels;
    const message = this.#message;
    if (call.failed) {
      message.error = call.error;
      channels.error.publish(message);
    } else {
      message.result = call.result;
    }
    if (this.#suspended) {
      channels.asyncStart.publish(message);
      channels.asyncEnd.publish(message);
    } else {
      channels.end.publish(message);
    }
  }
}

/** Stays on its op for good, so that a listener which stops it in mid-call leaves nothing dangling. */
class Publisher implements Observer {
  publications = 0;
  readonly #channels: Channels;

  constructor(name: string) {
    this.#channels = tracingChannel(name);
  }

  isListening(): boolean {
    const { start, end, asyncStart, asyncEnd, error } = this.#channels;
    return (
      this.publications > 0 &&
      (start.hasSubscribers ||
        end.hasSubscribers ||
        asyncStart.hasSubscribers ||
        asyncEnd.hasSubscribers ||
        error.hasSubscribers)
    );
  }

  observe(call: Call, args: readonly unknown[] | undefined): Observation {
    return new PublishedCall(this.#channels, {
      domain: call.domain,
      domainId: call.domainId,
      op: call.op,
      opId: call.opId,
      correlationId: call.correlationId,
      parentId: call.parentId,
      causeId: call.causeId,
      externalId: call.externalId,
      label: call.label,
      detail: call.detail,
      attributes: call.attributes,
      args,
    });
  }
}

/**
 * Publishes this thread's calls of each op on the tracing channel `<domain>.<op>`. It takes neither slot, and a call
 * stays untraced while its channel has no subscriber and no bound store.
 *
 * @example
 * publishToChannels(storage);
 * tracingChannel('storage.read').subscribe({ asyncEnd: (message) => console.log(message.args, message.result) });
 */
export function publishToChannels<Op extends string>(domain: Domain<Op>): Publication {
  const entries = entriesOf(domain);
  if (!entries) {
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `publishToChannels() takes a domain, from defineDomain() or domainOf(), not ${inspect(domain, { depth: 0 })}.`,
    );
  }
  const publishers = (TRACING ? entries : []).map(
    (entry) => (entry.observer ??= new Publisher(`${domain.name}.${entry.description.op}`)) as Publisher,
  );
  for (const publisher of publishers) publisher.publications++;
  const stop = (): void => {
    for (const publisher of publishers.splice(0)) publisher.publications--;
  };
  return { stop, [Symbol.dispose]: stop };
}
