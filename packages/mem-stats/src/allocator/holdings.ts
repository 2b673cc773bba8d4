// This thread's allocators, so that a listener can learn what was allocated before it began.
import type { StatKey } from '../stats/catalog.js';
import type { AllocatorSnapshot } from './snapshot.js';

/** The live blocks with one label in one allocator, and the stat that counts them. */
export interface Holding extends StatKey {
  readonly label: string | undefined;
  readonly blocks: number;
  readonly bytes: number;
}

interface Holder {
  snapshot(): AllocatorSnapshot<unknown>;
}

const holders = new Map<WeakRef<Holder>, StatKey>();
const collected = new FinalizationRegistry<WeakRef<Holder>>((reference) => holders.delete(reference));

export function addHolder(holder: Holder, { name, device }: StatKey): void {
  const reference = new WeakRef(holder);
  holders.set(reference, { name, device });
  collected.register(holder, reference);
}

export function listHoldings(): Holding[] {
  return [...holders].flatMap(([reference, key]) => {
    const byLabel = new Map<string | undefined, Holding>();
    for (const { free, label, size } of reference
      .deref()
      ?.snapshot()
      .chunks.flatMap((chunk) => chunk.blocks) ?? []) {
      const { blocks = 0, bytes = 0 } = byLabel.get(label) ?? {};
      if (!free) byLabel.set(label, { ...key, label, blocks: blocks + 1, bytes: bytes + size });
    }
    return [...byLabel.values()];
  });
}
