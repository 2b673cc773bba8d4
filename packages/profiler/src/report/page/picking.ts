// What the reader has picked: a row of the table, or one event. The timeline, the table and the details all follow it.
import type { Model } from './model.js';

export interface Picked {
  readonly row?: number;
  readonly event?: number;
  /** The events that led to the picked one, the earliest cause first. */
  readonly ancestors: readonly number[];
  /** What the picked event led to, on any thread. Each comes right after its own cause or a sibling's effects. */
  readonly effects: readonly { readonly event: number; readonly depth: number }[];
  /** The events that stand out, in order of `begin`: those of the row, or the event with its ancestors and effects. */
  readonly marked: Uint32Array;
}

export class Picking {
  current: Picked | undefined;
  readonly #events: Model['events'];
  readonly #listeners: (() => void)[] = [];
  /** The events that each event led to directly. It is made when an event is first picked. */
  #children: Map<number, number[]> | undefined;

  constructor({ events }: Model) {
    this.#events = events;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  clear(): void {
    this.#set(undefined);
  }

  /** Picks a row, or undoes that if it is picked already. */
  toggleRow(row: number): void {
    if (this.current?.row === row) return this.clear();
    const marked: number[] = [];
    this.#events.row.forEach((own, event) => own === row && marked.push(event));
    this.#set({ row, ancestors: [], effects: [], marked: Uint32Array.from(marked) });
  }

  pickEvent(event: number): void {
    const { originOffset } = this.#events;
    // Ids are given by whoever reports an event, so they may form a circle. No event is visited twice.
    const seen = new Set([event]);
    const ancestors: number[] = [];
    for (let at = event - originOffset[event]; !seen.has(at); at -= originOffset[at]) {
      seen.add(at);
      ancestors.push(at);
    }
    const children = (this.#children ??= this.#findChildren());
    const effects: Picked['effects'][number][] = [];
    const stack = [{ event, depth: -1 }];
    for (let next = stack.pop(); next; next = stack.pop()) {
      if (next.depth >= 0) effects.push(next);
      for (const child of children.get(next.event)?.toReversed() ?? []) {
        if (!seen.has(child)) stack.push({ event: child, depth: next.depth + 1 });
        seen.add(child);
      }
    }
    this.#set({ event, ancestors: ancestors.reverse(), effects, marked: Uint32Array.from(seen).sort() });
  }

  #findChildren(): Map<number, number[]> {
    const children = new Map<number, number[]>();
    this.#events.originOffset.forEach((offset, event) => {
      if (offset === 0) return;
      const siblings = children.get(event - offset);
      if (siblings) siblings.push(event);
      else children.set(event - offset, [event]);
    });
    return children;
  }

  #set(picked: Picked | undefined): void {
    this.current = picked;
    for (const listener of this.#listeners) listener();
  }
}
