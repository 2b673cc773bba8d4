/*
 * How a thread finds the arena. The first import makes it and publishes it as environment data, which Node hands to
 * every later Worker at any depth. Each importing thread republishes it with its own id added to the lineage, so a
 * thread knows whose exit implies its own.
 */
import { getEnvironmentData, isMainThread, setEnvironmentData, threadId } from 'node:worker_threads';
import { Arena, LAYOUT_VERSION } from './arena.js';
import { type Limits, limitsFromEnvironment } from './limits.js';

/** What `attach()` takes. It is opaque, and survives `postMessage` and `workerData`. */
export interface RegistryHandle {
  /** For `attach()` alone, which refuses a layout other than its own. */
  readonly layoutVersion: number;
  /** For `attach()` alone: the registry's memory. */
  readonly buffer: SharedArrayBuffer;
}

interface Inheritance extends RegistryHandle {
  /** The importing Workers from the outermost down to the one that published this. */
  readonly lineage: readonly number[];
  readonly attached: boolean;
}

const KEY = `@heddle/per-thread:layout-${LAYOUT_VERSION}`;
const inherited = getEnvironmentData(KEY) as Inheritance | undefined;

/** The Workers that this thread descends from, outermost first. */
export const ancestors = inherited?.lineage.filter((id) => id !== threadId) ?? [];

/** The arena in use. Only `moveTo` changes it. */
export let arena = inherited ? new Arena(inherited.buffer) : Arena.create(limitsFromEnvironment(), threadId);

let attached = inherited?.attached ?? isMainThread;

// Each copy of this package in the thread lists itself here, so that `attach()` on one moves them all to the same
// arena.
const copies = ((globalThis as Record<symbol, ((buffer: SharedArrayBuffer) => void)[] | undefined>)[Symbol.for(KEY)] ??=
  []);
const moveHandlers: (() => void)[] = [];
const listeners: (() => void)[] = [];

function publish(): void {
  const lineage = isMainThread ? [] : [...ancestors, threadId];
  const value: Inheritance = { layoutVersion: LAYOUT_VERSION, buffer: arena.buffer, lineage, attached };
  setEnvironmentData(KEY, value);
}

function switchArena(buffer: SharedArrayBuffer): void {
  const next = new Arena(buffer);
  const moved = next.creatorId !== arena.creatorId;
  if (moved) arena = next;
  attached ||= next.creatorId !== threadId;
  publish();
  if (!moved) return;
  // Every handler runs even if one throws, or the remaining handles would go on writing to the old arena.
  const errors: unknown[] = [];
  for (const listener of [...moveHandlers, ...listeners]) {
    try {
      listener();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

copies.push(switchArena);
publish();

export function moveTo(buffer: SharedArrayBuffer): void {
  for (const copy of copies) copy(buffer);
}

/** Like `onAttach`, for this package's own handles. These handlers run first, so users' listeners see moved handles. */
export function onMove(handler: () => void): void {
  moveHandlers.push(handler);
}

/**
 * Calls `listener` after `attach()` has moved this thread to another registry. Handles follow by themselves; this is
 * for code that has cached what does not: an interned id, a slot, or a block's views or contents.
 */
export function onAttach(listener: () => void): void {
  listeners.push(listener);
}

/**
 * Whether this thread shares the main thread's registry, or one that it was attached to. False in a Worker that was
 * started before its parent imported this package, until it calls `attach()`.
 */
export function isAttached(): boolean {
  return attached;
}

/** The limits of the registry that this thread uses. */
export function registryLimits(): Limits {
  return arena.limits;
}

/** Computes a value once for each arena that this thread uses. */
export function perArena<T>(make: (arena: Arena) => T): () => T {
  let madeFor: Arena | undefined;
  let value: T;
  return () => {
    if (madeFor !== arena) {
      value = make(arena);
      madeFor = arena;
    }
    return value;
  };
}
