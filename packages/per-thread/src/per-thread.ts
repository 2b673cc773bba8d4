import { HeddleError } from '@heddle/types';
import { type Declaration, handleFor, quoteName } from './registry/directory.js';
import { onMove } from './registry/registry.js';
import { Instances } from './storage/instances.js';
import { type Layout, type Struct, StructType } from './storage/layout.js';
import type { ThreadValue } from './threads/threads.js';

/** Keeps the instances of threads that exit while it is open. Recordings may overlap. */
export interface Recording<T> extends Disposable {
  /** The live threads' instances when it started. */
  readonly initial: ThreadValue<T>[];
  /** Lists the live threads' instances and those kept since the start. A second call returns the same listing. */
  stop(): ThreadValue<T>[];
}

/** A struct of which each thread has its own instance, and which any thread can read. */
export interface PerThread<T> {
  /** The calling thread's instance. The first call makes it, zeroed. */
  get(): T;
  /** Copies of the live threads' instances, by thread id. Each number is whole; an instance may be in mid-update. */
  snapshot(): ThreadValue<T>[];
  /** Starts keeping the instances of threads that exit. It resets nothing. */
  startRecording(): Recording<T>;
}

class SharedStruct<L extends Layout> implements PerThread<Struct<L>> {
  readonly #type: StructType<L>;
  readonly #views: ReturnType<StructType<L>['views']> = [];
  #instances: Instances;
  #own: Struct<L> | undefined;

  constructor(declaration: Declaration, type: StructType<L>) {
    this.#type = type;
    this.#instances = new Instances(declaration, type.bytes);
    onMove(() => {
      this.#instances = new Instances(declaration, type.bytes);
      if (!this.#own) return;
      const before = this.#views[0];
      const bytes = new Uint8Array(before.buffer, before.byteOffset, type.bytes);
      new Uint8Array(this.#instances.allocation.arena.buffer, this.#bind(), type.bytes).set(bytes);
    });
  }

  get(): Struct<L> {
    if (this.#own) return this.#own;
    this.#bind();
    return (this.#own = this.#type.accessor(this.#views));
  }

  snapshot(): ThreadValue<Struct<L>>[] {
    return this.#list(() => false);
  }

  startRecording(): Recording<Struct<L>> {
    const instances = this.#instances;
    const release = instances.retain();
    // Another recording may be keeping threads that were dead before this one began. This one must leave those out.
    const deadBefore = new Set<number>();
    const initial = this.#list((id) => {
      deadBefore.add(id);
      return false;
    });
    let final: ThreadValue<Struct<L>>[] | undefined;
    const stop = (): ThreadValue<Struct<L>>[] => {
      if (final) return final;
      if (instances !== this.#instances) {
        release();
        throw new HeddleError('FAILED_PRECONDITION', 'This recording began before attach(). Start another.');
      }
      final = this.#list((id) => !deadBefore.has(id));
      release();
      return final;
    };
    return { initial, stop, [Symbol.dispose]: () => void stop() };
  }

  #bind(): number {
    const offset = this.#instances.claim();
    this.#views.splice(0, Infinity, ...this.#type.views(this.#instances.allocation.arena.buffer, offset));
    return offset;
  }

  #list(keepDead: (id: number) => boolean): ThreadValue<Struct<L>>[] {
    const { buffer } = this.#instances.allocation.arena;
    return this.#instances.list((offset) => this.#type.copy(buffer, offset), keepDead);
  }
}

/**
 * Declares a per-thread struct. The same name in any thread is the same struct, and must have the same layout.
 *
 * @example
 * const stats = perThread('stats', { jobs: 'f64', sizes: ['u32', 16] });
 * stats.get().jobs += 1;
 */
export function perThread<const L extends Layout>(name: string, layout: L): PerThread<Struct<L>> {
  const quoted = quoteName(name);
  const type = new StructType(quoted, layout);
  const declaration: Declaration = { kind: 'struct', name: quoted, layout: type.description };
  return handleFor(declaration, () => new SharedStruct(declaration, type));
}
