/*
 * Runs a server's handler, and the listeners of a request and its response, as part of that request's call.
 *
 * A channel's subscriber cannot wrap the code that follows it, and on Node.js 24 a context that it enters does not reach
 * the listeners of a body that arrives after its headers. So `emit` is wrapped on each object. Prototypes are left alone.
 */
import type { EventEmitter } from 'node:events';
import { runWithCorrelationId } from '@heddle/hip-callbacks';

type Emit = (this: unknown, ...args: unknown[]) => boolean;

const idsByRequest = new WeakMap<object, number>();
const wrappedServers = new WeakSet<EventEmitter>();

/** `idOf` gets an event's first argument. An event for which it gives no id is emitted as it was. */
function wrapEmit(emitter: EventEmitter, idOf: (first: unknown) => number | undefined): void {
  const own = Object.hasOwn(emitter, 'emit') ? (emitter.emit as Emit) : undefined;
  const value: Emit = function emit(...args) {
    // The prototype is read at each event, because frameworks replace it and other tools patch it.
    const original = own ?? (Object.getPrototypeOf(emitter) as { emit: Emit }).emit;
    const id = idOf(args[1]);
    return id === undefined ? original.apply(this, args) : runWithCorrelationId(id, () => original.apply(this, args));
  };
  Object.defineProperty(emitter, 'emit', { value, writable: true, configurable: true });
}

/** Call this before the server emits the request. */
export function bindRequest(server: EventEmitter, request: EventEmitter, response: EventEmitter, id: number): void {
  idsByRequest.set(request, id);
  wrapEmit(request, () => id);
  wrapEmit(response, () => id);
  if (wrappedServers.has(server)) return;
  wrappedServers.add(server);
  wrapEmit(server, (first) => idsByRequest.get(first as object));
}
