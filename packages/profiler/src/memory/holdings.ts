import type { StatChange } from '@heddle/mem-stats';

/** Memory that was allocated under one label. */
export interface LabelledMemory {
  /** Undefined for what has no label, or was allocated by another thread before the profile began. */
  readonly label: string | undefined;
  /** How much was alive. */
  readonly bytes: number;
  /** The number of allocations, or 0 where that is not known. */
  readonly blocks: number;
}

type ByLabel = Map<string, { bytes: number; blocks: number }>;

function addTo(byLabel: ByLabel, label: string, bytes: number, blocks: number): void {
  const held = byLabel.get(label) ?? { bytes: 0, blocks: 0 };
  held.bytes += bytes;
  held.blocks = Math.max(held.blocks + blocks, 0);
  // A block from before the profile would take its label below 0. It is taken from the unlabelled bytes instead.
  if (held.bytes > 0) byLabel.set(label, held);
  else byLabel.delete(label);
}

/** What one stat holds under each label. */
export class Holdings {
  readonly #byLabel: ByLabel = new Map();
  /** The thread-local part of `#byLabel`. When a thread ends, all of its part is released in one change with no label. */
  readonly #byThread = new Map<number, ByLabel>();

  add(label: string | undefined, bytes: number, blocks: number): void {
    if (label !== undefined) addTo(this.#byLabel, label, bytes, blocks);
  }

  apply({ label, delta, thread, local, releasedFor }: StatChange): void {
    if (releasedFor !== undefined) return this.#release(releasedFor);
    this.add(label, delta, Math.sign(delta));
    if (!local || label === undefined) return;
    let own = this.#byThread.get(thread.id);
    if (!own) this.#byThread.set(thread.id, (own = new Map()));
    addTo(own, label, delta, Math.sign(delta));
  }

  /** The labels, largest first, with whatever else there is of `total`. */
  list(total: number): LabelledMemory[] {
    const parts: LabelledMemory[] = Array.from(this.#byLabel, ([label, held]) => ({ label, ...held }));
    const rest = parts.reduce((left, { bytes }) => left - bytes, total);
    if (rest > 0) parts.push({ label: undefined, bytes: rest, blocks: 0 });
    return parts.sort((a, b) => b.bytes - a.bytes);
  }

  #release(thread: number): void {
    for (const [label, { bytes, blocks }] of this.#byThread.get(thread) ?? []) this.add(label, -bytes, -blocks);
    this.#byThread.delete(thread);
  }
}
