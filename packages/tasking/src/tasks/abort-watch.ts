/** Watches signals for many items with one listener each: an `EventTarget` takes quadratic time over many, and warns. */
export class AbortWatch<Item> {
  readonly #watched = new Map<AbortSignal, { items: Set<Item>; listener: () => void }>();
  readonly #onAbort: (item: Item, reason: unknown) => void;

  constructor(onAbort: (item: Item, reason: unknown) => void) {
    this.#onAbort = onAbort;
  }

  add(signal: AbortSignal, item: Item): void {
    const known = this.#watched.get(signal);
    if (known) return void known.items.add(item);
    const items = new Set([item]);
    // Newest first, or a worker whose running task stops would start a queued one that is about to be dropped.
    const listener = () => [...items].reverse().forEach((each) => this.#onAbort(each, signal.reason));
    this.#watched.set(signal, { items, listener });
    signal.addEventListener('abort', listener, { once: true });
  }

  delete(signal: AbortSignal, item: Item): void {
    const known = this.#watched.get(signal);
    if (!known?.items.delete(item) || known.items.size > 0) return;
    this.#watched.delete(signal);
    signal.removeEventListener('abort', known.listener);
  }
}
