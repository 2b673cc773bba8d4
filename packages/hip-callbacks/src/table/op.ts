import { inspect } from 'node:util';
import { intern, onAttach } from '@heddle/per-thread';
import { HeddleError } from '@heddle/types';
import { TRACING } from '#tracing';
import type { Subscriber } from '../call.js';
import { EVERYTHING, SEAT_BITS, switches, switchOf } from '../recording/switches.js';
import type { Observer } from './observer.js';
import { type Installation, type Listener, Slot } from './slot.js';
import { Subscribers, type Subscription, subscription } from './subscribers.js';

/** All that a reader in another thread needs to know of an op. Records refer to it by the id of its JSON. */
export interface OpDescription {
  readonly domain: string;
  readonly domainId: number;
  readonly op: string;
  readonly opId: number;
  readonly attributes: readonly string[];
}

const entries: OpEntry[] = [];
/** For each subscriber to all ops, the function that adds it to an op that is defined later. */
const subscribersToAll = new Set<(entry: OpEntry) => void>();
let threadRecorded = true;

/** One op's row in this thread's table. */
export class OpEntry {
  readonly description: OpDescription;
  readonly callback = new Slot();
  readonly activity = new Slot();
  readonly subscribers = new Subscribers();
  /** The interned id of the description. */
  kind = 0;
  observer: Observer | undefined = undefined;
  #enabled = true;
  // The rest is derived by `refresh` and `locate`, so that the test on every call is a few loads.
  #words = switches.i32;
  #domainSwitch = 0;
  #opSwitch = 0;
  #recordable = 0;
  #listened = 0;

  constructor(description: OpDescription) {
    this.description = description;
    this.locate();
    this.refresh();
    entries.push(this);
    for (const addTo of subscribersToAll) addTo(this);
  }

  /** The bits of the recordings that want a call that begins now. A plain read: `Atomics.load` costs ten times more. */
  recordings(): number {
    const words = this.#words;
    return (words[EVERYTHING] | words[this.#domainSwitch] | words[this.#opSwitch]) & this.#recordable;
  }

  isTraced(): boolean {
    return this.#listened !== 0 || (this.#words[EVERYTHING] !== 0 && this.recordings() !== 0) || this.isObserved();
  }

  isObserved(): boolean {
    return this.observer !== undefined && this.#enabled && this.observer.isListening();
  }

  /** The callback, if nothing else wants a call that begins now. */
  soleCallback(): Installation | undefined {
    const isShared = this.activity.current || this.subscribers.current || this.recordings() !== 0 || this.isObserved();
    return isShared ? undefined : this.callback.current;
  }

  /** The bits of the recordings, if nothing else wants a call that begins now. */
  soleRecordings(): number {
    return this.#listened !== 0 || this.isObserved() ? 0 : this.recordings();
  }

  /** Returns the function that removes the subscriber. */
  subscribe(listener: Listener, arg: unknown): () => void {
    if (!TRACING) return () => {};
    const remove = this.subscribers.add(listener, arg);
    this.refresh();
    return () => {
      remove();
      this.refresh();
    };
  }

  /** One promise for each removed, replaced or disabled listener that still has a call open. */
  draining(): Promise<void>[] {
    return [...this.callback.draining(), ...this.activity.draining(), ...this.subscribers.draining()];
  }

  isEnabled(): boolean {
    return TRACING && this.#enabled;
  }

  setEnabled(enabled: boolean): void {
    if (this.#enabled && !enabled) {
      this.callback.renew();
      this.activity.renew();
      this.subscribers.renew();
    }
    this.#enabled = enabled;
    this.refresh();
  }

  /** Call this after changing a slot or the subscribers. */
  refresh(): void {
    this.#recordable = TRACING && this.#enabled && threadRecorded ? SEAT_BITS : 0;
    this.#listened =
      this.#enabled && (this.callback.current || this.activity.current || this.subscribers.current) ? 1 : 0;
  }

  locate(): void {
    const { domain, op } = this.description;
    this.#words = switches.i32;
    this.#domainSwitch = switchOf(domain);
    this.#opSwitch = switchOf(domain, op);
    this.kind = intern(JSON.stringify(this.description));
  }
}

onAttach(() => entries.forEach((entry) => entry.locate()));

/** Subscribes to every op of every domain on this thread, including domains that are defined later. */
export function subscribeToAll(subscriber: Subscriber<string, undefined>): Subscription {
  if (typeof subscriber !== 'function') {
    throw new HeddleError('INVALID_ARGUMENT', `subscribeToAll() takes a function, not ${inspect(subscriber)}.`);
  }
  const removers: (() => void)[] = [];
  const addTo = (entry: OpEntry): void => void removers.push(entry.subscribe(subscriber as Listener, undefined));
  entries.forEach(addTo);
  subscribersToAll.add(addTo);
  return subscription(() => {
    subscribersToAll.delete(addTo);
    for (const remove of removers.splice(0)) remove();
  });
}

/** Leaves the calling thread out of every recording, or takes it back in. Its callbacks and hooks still run. */
export function setThreadRecorded(recorded: boolean): void {
  if (typeof recorded !== 'boolean') {
    throw new HeddleError('INVALID_ARGUMENT', `setThreadRecorded() takes true or false, not ${inspect(recorded)}.`);
  }
  threadRecorded = recorded;
  for (const entry of entries) entry.refresh();
}
