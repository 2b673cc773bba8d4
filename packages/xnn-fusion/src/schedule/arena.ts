// The memory planner. It packs all of a program's scratch buffers into one range, the *arena*, in which buffers that
// are never live at the same step share their memory.
import { type Dim, isSize, maxOf, nominalOf, plus, roundUp } from '../graph/dim.js';
import type { ScratchBuffer, Step } from './steps.js';

const ALIGNMENT = 64;
const BUFFERS_PER_YIELD = 64;

export interface Arena {
  readonly bytes: Dim;
  readonly offsets: ReadonlyMap<ScratchBuffer, Dim>;
}

/** A buffer's live range: the positions of the first and the last step that use it. */
interface Life {
  readonly buffer: ScratchBuffer;
  readonly bytes: Dim;
  readonly first: number;
  last: number;
}

function findLives(steps: readonly Step[]): Life[] {
  const lives = new Map<ScratchBuffer, Life>();
  const openLoops: number[] = [];
  steps.forEach(({ work, operands }, step) => {
    for (const { buffer } of operands) {
      if (buffer.kind !== 'scratch') continue;
      const life = lives.get(buffer);
      if (life) life.last = step;
      else lives.set(buffer, { buffer, bytes: roundUp(buffer.bytes, ALIGNMENT), first: step, last: step });
    }
    if (work.kind === 'loop') openLoops.push(step);
    if (work.kind !== 'repeat') return;
    // A buffer from before the loop that the body uses is live to the loop's end, because the next trip needs it again.
    const start = openLoops.pop() as number;
    for (const life of lives.values()) if (life.first < start && life.last > start) life.last = step;
  });
  return [...lives.values()].sort((a, b) => nominalOf(b.bytes) - nominalOf(a.bytes));
}

/** Puts each buffer at the lowest offset that is free for as long as it lives, and returns the end of them all. */
function* placeFixed(lives: readonly Life[], steps: number, offsets: Map<ScratchBuffer, Dim>): Generator<void, number> {
  const liveAt = Array.from({ length: steps }, (): { start: number; end: number }[] => []);
  let total = 0;
  for (const { buffer, bytes, first, last } of lives) {
    const neighbours = new Set<{ start: number; end: number }>();
    for (let step = first; step <= last; step++) for (const other of liveAt[step]) neighbours.add(other);
    let start = 0;
    for (const other of [...neighbours].sort((a, b) => a.start - b.start)) {
      if (other.start >= start + (bytes as number)) break;
      start = Math.max(start, other.end);
    }
    const place = { start, end: start + (bytes as number) };
    for (let step = first; step <= last; step++) liveAt[step].push(place);
    if (offsets.set(buffer, start).size % BUFFERS_PER_YIELD === 0) yield;
    total = Math.max(total, place.end);
  }
  return total;
}

/**
 * Buffers whose sizes change cannot be fitted into each other's gaps. They are put in cells instead: a cell holds
 * buffers whose lives do not overlap, and is as large as the largest. It returns the end of the last cell.
 */
function placeChanging(lives: readonly Life[], steps: number, start: Dim, offsets: Map<ScratchBuffer, Dim>): Dim {
  const cells: { members: Life[]; isTaken: Uint8Array }[] = [];
  for (const life of lives) {
    const { first, last } = life;
    let cell = cells.find(({ isTaken }) => !isTaken.subarray(first, last + 1).includes(1));
    if (!cell) cells.push((cell = { members: [], isTaken: new Uint8Array(steps) }));
    cell.members.push(life);
    cell.isTaken.fill(1, first, last + 1);
  }
  return cells.reduce((offset, { members }) => {
    for (const { buffer } of members) offsets.set(buffer, offset);
    return plus(offset, maxOf(members.map(({ bytes }) => bytes)));
  }, start);
}

export function* planArena(steps: readonly Step[]): Generator<void, Arena> {
  const lives = findLives(steps);
  yield;
  const offsets = new Map<ScratchBuffer, Dim>();
  const fixedBytes = yield* placeFixed(
    lives.filter(({ bytes }) => !isSize(bytes)),
    steps.length,
    offsets,
  );
  return {
    bytes: placeChanging(
      lives.filter(({ bytes }) => isSize(bytes)),
      steps.length,
      fixedBytes,
      offsets,
    ),
    offsets,
  };
}
