import { invalid } from '../graph/shape.js';
import { abortError } from '../runtime/run.js';
import { type Access, Storage, withAccesses } from '../runtime/storage.js';
import { Constant, Tensor } from '../tensors/tensor.js';
import { mergeUses, type Order, orderOf } from './order.js';
import {
  bufferOf,
  type BufferUse,
  checkParams,
  checkSlice,
  type ExecuteParams,
  type Thunk,
  type ThunkInfo,
} from './thunk.js';

type Buffer = Tensor | Constant;

function usesOf(thunk: Thunk, position: number): BufferUse[] {
  const methods = ['bufferUses', 'execute', 'executeSync'] as const;
  if (!methods.every((method) => typeof thunk?.[method] === 'function'))
    invalid(`Thunk ${position} needs the methods ${methods.join(', ')}.`);
  return thunk.bufferUses().map(({ slice, access }, i) => {
    const what = `Use ${i} of thunk ${position}`;
    if (access !== 'read' && access !== 'write')
      invalid(`${what} has the access ${String(access)}. Give read or write.`);
    return { slice: checkSlice(slice, what), access };
  });
}

/**
 * Second tensors on the memory of an execution's buffers, which it gives to its thunks. The execution holds an access
 * to the first ones from start to finish, so a thunk that used those would wait for it for ever. The second ones also
 * stay usable if the caller disposes of the first.
 */
class BufferAliases implements Disposable {
  readonly buffers: Buffer[];
  readonly #handles = new Map<Buffer, Buffer>();

  constructor(buffers: readonly Buffer[], uses: readonly BufferUse[]) {
    this.buffers = [...buffers];
    for (const { slice } of uses) {
      const buffer = buffers[slice.index];
      let handle = this.#handles.get(buffer);
      if (!handle) {
        const storage = buffer.storage();
        handle =
          buffer instanceof Constant
            ? new Constant(storage.share(), 'handle')
            : new Tensor(new Storage(storage.type, storage), 'handle');
        this.#handles.set(buffer, handle);
      }
      this.buffers[slice.index] = handle;
    }
  }

  [Symbol.dispose](): void {
    for (const handle of this.#handles.values()) handle.dispose();
  }
}

/**
 * Runs a sequence of thunks with the result of running them one by one. Two are ordered when their slices overlap and
 * one writes; others may run side by side. It is a thunk itself, and does not own those that it runs.
 */
export class ThunkExecutor implements Thunk {
  readonly info: ThunkInfo;
  readonly #thunks: readonly Thunk[];
  readonly #usesByThunk: readonly (readonly BufferUse[])[];
  readonly #uses: readonly BufferUse[];
  readonly #indices: readonly number[];
  readonly #order: Order;

  /** The same as `new ThunkExecutor(thunks, info)`. */
  static create(thunks: readonly Thunk[], info?: ThunkInfo): ThunkExecutor {
    return new ThunkExecutor(thunks, info);
  }

  constructor(thunks: readonly Thunk[], info: ThunkInfo = { opName: 'sequence' }) {
    if (!Array.isArray(thunks)) invalid('ThunkExecutor: pass the thunks in an array.');
    if (typeof info?.opName !== 'string') invalid('ThunkExecutor: info must be { opName }.');
    this.info = Object.freeze({ ...info });
    this.#thunks = [...thunks];
    this.#usesByThunk = this.#thunks.map(usesOf);
    this.#uses = Object.freeze(mergeUses(this.#usesByThunk.flat()));
    this.#indices = [...new Set(this.#uses.map(({ slice }) => slice.index))];
    this.#order = orderOf(this.#usesByThunk);
  }

  /** For each thunk, the positions of the earlier ones that it waits for directly. */
  dependencies(): (readonly number[])[] {
    return [...this.#order.predecessors];
  }

  /** What its thunks read, then what they write, in the fewest slices. */
  bufferUses(): readonly BufferUse[] {
    return this.#uses;
  }

  /**
   * Starts each thunk as soon as those before it allow. After a failure or an abort no more are started, those under
   * way finish, and it rejects with the first error.
   */
  async execute(params: ExecuteParams): Promise<void> {
    const accesses = this.#accessesOf(params);
    const order = this.#orderFor(params.buffers);
    using aliases = new BufferAliases(params.buffers, this.#uses);
    const aliased = { ...params, buffers: aliases.buffers };
    await withAccesses(accesses, this.info.opName, params.signal, () => this.#runInOrder(order, aliased));
  }

  /** Runs the thunks one by one on this thread, and stops at the first that throws. */
  executeSync(params: ExecuteParams): void {
    const { opName } = this.info;
    for (const { storage, begin, end, writes } of this.#accessesOf(params))
      storage.checkIdle(begin, end, writes, opName);
    for (const thunk of this.#thunks) {
      if (params.signal?.aborted) throw abortError(opName, params.signal);
      thunk.executeSync(params);
    }
  }

  #accessesOf(params: ExecuteParams): Access[] {
    checkParams(params);
    const { buffers } = params;
    if (!Array.isArray(buffers)) invalid(`${this.info.opName}: pass the buffers in an array.`);
    return this.#uses.map((use) => ({
      storage: bufferOf(buffers, use, `${this.info.opName}: a ${use.access}`).storage(),
      begin: use.slice.offset,
      end: use.slice.offset + use.slice.size,
      writes: use.access === 'write',
    }));
  }

  /** One tensor given as two buffers makes slices overlap that did not seem to. */
  #orderFor(buffers: readonly Buffer[]): Order {
    const indexOf = new Map(this.#indices.map((index) => [buffers[index], index]));
    if (indexOf.size === this.#indices.length) return this.#order;
    const rename = ({ slice, access }: BufferUse): BufferUse => ({
      slice: { ...slice, index: indexOf.get(buffers[slice.index]) as number },
      access,
    });
    return orderOf(this.#usesByThunk.map((uses) => uses.map(rename)));
  }

  async #runInOrder({ predecessors, successors }: Order, params: ExecuteParams): Promise<void> {
    const { signal } = params;
    const waitsFor = predecessors.map((list) => list.length);
    const errors: unknown[] = [];
    const started: Promise<void>[] = [];
    const run = async (position: number): Promise<void> => {
      if (errors.length > 0) return;
      try {
        if (signal?.aborted) throw abortError(this.info.opName, signal);
        // A thunk that returns no promise still yields here, so a long chain does not deepen the stack.
        await this.#thunks[position].execute(params);
      } catch (error) {
        errors.push(error);
      }
      for (const next of successors[position]) if (--waitsFor[next] === 0) started.push(run(next));
    };
    predecessors.forEach((list, position) => list.length === 0 && started.push(run(position)));
    // The list grows while it is walked: a thunk's successors join it before its own promise settles.
    for (const promise of started) await promise;
    if (errors.length > 0) throw errors[0];
  }
}
