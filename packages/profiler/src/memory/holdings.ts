/** Memory that was allocated under one label. */
export interface LabelledMemory {
  /** Undefined for what has no label, or was allocated by another thread before the profile began. */
  readonly label: string | undefined;
  readonly bytes: number;
  /** The number of allocations, or 0 where that is not known. */
  readonly blocks: number;
}

/** What one stat holds under each label. */
export class Holdings {
  readonly #byLabel = new Map<string, { bytes: number; blocks: number }>();

  add(label: string | undefined, bytes: number, blocks: number): void {
    if (label === undefined) return;
    const held = this.#byLabel.get(label) ?? { bytes: 0, blocks: 0 };
    held.bytes += bytes;
    held.blocks = Math.max(held.blocks + blocks, 0);
    // A block that was not seen being allocated comes off the rest.
    if (held.bytes > 0) this.#byLabel.set(label, held);
    else this.#byLabel.delete(label);
  }

  /** The labels, largest first, with whatever else there is of `total`. */
  list(total: number): LabelledMemory[] {
    const parts: LabelledMemory[] = Array.from(this.#byLabel, ([label, held]) => ({ label, ...held }));
    const rest = parts.reduce((left, { bytes }) => left - bytes, total);
    if (rest > 0) parts.push({ label: undefined, bytes: rest, blocks: 0 });
    return parts.sort((a, b) => b.bytes - a.bytes);
  }
}
