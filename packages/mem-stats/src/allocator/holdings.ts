// This thread's allocators, so that a listener can learn what was allocated before it began.
import type { StatKey } from '../stats/catalog.js';
import { labelId } from '../stats/change-log.js';
import type { AllocatorSnapshot } from './snapshot.js';

/** The live blocks with one label in one allocator, and the stat that counts them. */
export interface Holding extends StatKey {
  /** Undefined for blocks without one, and for those whose label the log of changes leaves out. */
  readonly label: string | undefined;
  /** How many blocks there are. */
  readonly blocks: number;
  /** The sum of their rounded sizes. */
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
    const chunks = reference.deref()?.snapshot().chunks ?? [];
    for (const block of chunks.flatMap(({ blocks }) => blocks)) {
      if (block.free) continue;
      // A label that the log leaves out would never be seen to be freed.
      const label = labelId(block.label) === 0 ? undefined : block.label;
      const { blocks = 0, bytes = 0 } = byLabel.get(label) ?? {};
      byLabel.set(label, { ...key, label, blocks: blocks + 1, bytes: bytes + block.size });
    }
    return [...byLabel.values()];
  });
}
