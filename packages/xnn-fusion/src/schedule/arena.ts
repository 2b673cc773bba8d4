import type { ScratchBuffer, Step } from './steps.js';

const ALIGNMENT = 64;

export interface Arena {
  readonly bytes: number;
  readonly offsets: ReadonlyMap<ScratchBuffer, number>;
}

interface Life {
  readonly buffer: ScratchBuffer;
  readonly bytes: number;
  readonly first: number;
  last: number;
  offset: number;
}

/** Packs all scratch into one block: largest first, each at the lowest offset that is free for as long as it lives. */
export function planArena(steps: readonly Pick<Step, 'operands'>[]): Arena {
  const lives = new Map<ScratchBuffer, Life>();
  steps.forEach(({ operands }, step) => {
    for (const { buffer } of operands) {
      if (buffer.kind !== 'scratch') continue;
      const life = lives.get(buffer);
      if (life) life.last = step;
      else
        lives.set(buffer, {
          buffer,
          bytes: Math.ceil(buffer.bytes / ALIGNMENT) * ALIGNMENT,
          first: step,
          last: step,
          offset: 0,
        });
    }
  });

  const liveAt: Life[][] = steps.map(() => []);
  const offsets = new Map<ScratchBuffer, number>();
  let bytes = 0;
  for (const life of [...lives.values()].sort((a, b) => b.bytes - a.bytes)) {
    const neighbours = new Set<Life>();
    for (let step = life.first; step <= life.last; step++) {
      for (const other of liveAt[step]) neighbours.add(other);
      liveAt[step].push(life);
    }
    for (const other of [...neighbours].sort((a, b) => a.offset - b.offset)) {
      if (other.offset >= life.offset + life.bytes) break;
      life.offset = Math.max(life.offset, other.offset + other.bytes);
    }
    offsets.set(life.buffer, life.offset);
    bytes = Math.max(bytes, life.offset + life.bytes);
  }
  return { bytes, offsets };
}
