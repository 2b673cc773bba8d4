import { type Installation, type Listener, Slot } from './slot.js';

/** A subscriber's link to the calls that it hears. Disposing of it stops it. */
export interface Subscription extends Disposable {
  /** The subscriber hears no new calls. Those that are open still give it their EXIT. Stopping twice is harmless. */
  stop(): void;
}

/** The subscribers of one op. Each has a slot of its own, so it is held and drained as a callback is. */
export class Subscribers {
  /** In order of subscription, or undefined if there are none. An open call keeps the array, so it is never changed. */
  current: readonly Installation[] | undefined = undefined;
  /** Includes the slots of stopped subscribers that still have calls open. */
  readonly #slots = new Set<Slot>();

  /** Returns the function that removes the subscriber. */
  add(listener: Listener, arg: unknown): () => void {
    const slot = new Slot();
    slot.set(listener, arg);
    this.#slots.add(slot);
    this.#refresh();
    return () => {
      slot.set(undefined, undefined);
      this.#refresh();
      void Promise.all(slot.draining()).then(() => this.#slots.delete(slot));
    };
  }

  /** Keeps the subscribers, but lets `draining` wait for the calls that are open now. */
  renew(): void {
    for (const slot of this.#slots) slot.renew();
    this.#refresh();
  }

  draining(): Promise<void>[] {
    return [...this.#slots].flatMap((slot) => [...slot.draining()]);
  }

  #refresh(): void {
    const installations = [...this.#slots].flatMap((slot) => slot.current ?? []);
    this.current = installations.length > 0 ? installations : undefined;
  }
}

export const subscription = (stop: () => void): Subscription => ({ stop, [Symbol.dispose]: stop });
