import { arrayOf, bytesOf, type DataArray, type DataType, Lru } from '@heddle/types';
import type { MapFn } from '../graph/map-fns.js';
import { scalarFn } from '../interpreter/scalar-fns.js';
import { OUTER_ENTRY_ADDRESS } from './fixed-addresses.js';
import { existingHeap, ownsHeap } from './heap.js';
import { passGate } from './loading-gate.js';
import { type Engine, HEADER_BYTES, type Program } from './program.js';
import { loadSystem } from './system/load.js';
import type { NativeFunction, System } from './system/system.js';

/** Runs the items from `begin` up to `end` of the kernel at `code`, on the arguments at `args`. */
export type Call = (code: number, args: number, begin: number, end: number) => void;

type WasmKernel = (args: number, begin: number, end: number) => void;

const CACHED_MODULES = 2048;
const CACHED_PROGRAMS = 64;

/**
 * One thread's access to a tensor heap, its own or another thread's: views of the memory, and ways to call the code in
 * it.
 */
export class HeapClient {
  readonly memory: WebAssembly.Memory;
  buffer: ArrayBufferLike;
  words: Uint32Array;
  doubles: Float64Array;
  #arrays: Partial<Record<DataType, DataArray>> = {};
  readonly #modules = new Lru<number, WasmKernel>(CACHED_MODULES);
  readonly #programs = new Lru<number, Program>(CACHED_PROGRAMS);
  #enterNative: Call | undefined;

  constructor(memory: WebAssembly.Memory) {
    this.memory = memory;
    this.buffer = memory.buffer;
    this.words = new Uint32Array(this.buffer);
    this.doubles = new Float64Array(this.buffer);
    const heap = existingHeap();
    if (heap?.memory === memory) heap.onGrown = (bytes) => this.reach(bytes);
  }

  /** Makes the views show at least this many bytes, to which the owner has grown the heap. */
  reach(bytes: number): void {
    if (bytes <= this.buffer.byteLength) return;
    // `memory.buffer` can be stale after another thread has grown the memory. Growing by 0 pages refreshes it.
    if (bytes > this.memory.buffer.byteLength) this.memory.grow(0);
    this.buffer = this.memory.buffer;
    this.words = new Uint32Array(this.buffer);
    this.doubles = new Float64Array(this.buffer);
    this.#arrays = {};
  }

  /** The whole heap, as elements of a type. */
  arrayOf(dtype: DataType): DataArray {
    return (this.#arrays[dtype] ??= new (arrayOf(dtype))(this.buffer, 0, this.buffer.byteLength / bytesOf(dtype)));
  }

  /** The function through which this thread calls kernels of that engine. */
  caller(engine: Engine): Call {
    if (engine === 'wasm') return this.#callWasm;
    return (this.#enterNative ??= this.#loadEntry());
  }

  /** Calls native code as `caller('native')` does, but on one of libuv's threads. */
  callAsync(code: number, args: number, begin: number, end: number): Promise<void> {
    return new Promise((resolve, reject) =>
      (this.caller('native') as NativeFunction).async(code, args, begin, end, (error: Error | null) =>
        error ? reject(error) : resolve(),
      ),
    );
  }

  /** The program whose JSON is at this address. Each thread parses it once. */
  programAt(address: number): Program {
    const id = this.words[address / 4];
    return (
      this.#programs.get(id) ??
      this.#programs.add(id, JSON.parse(new TextDecoder().decode(this.#contents(address).slice())) as Program)
    );
  }

  // Each thread compiles a module for itself. V8 caches modules by their bytes, so all share its optimised code.
  readonly #callWasm: Call = (code, args, begin, end) => {
    const id = this.words[code / 4];
    let run = this.#modules.get(id);
    if (!run) {
      const module = new WebAssembly.Module(this.#contents(code).slice());
      const functions = WebAssembly.Module.imports(module).map(({ name }) => [
        name,
        scalarFn(name as MapFn, 'f64', 'f64'),
      ]);
      const env = { ...Object.fromEntries(functions), memory: this.memory };
      run = this.#modules.add(id, new WebAssembly.Instance(module, { env }).exports.run as WasmKernel);
    }
    run(args, begin, end);
  };

  #loadEntry(): Call {
    const load = (): Call =>
      (loadSystem() as System).functionAt(new Uint8Array(this.buffer, OUTER_ENTRY_ADDRESS, 1), [
        'uint32',
        'uint32',
        'int32',
        'int32',
      ]);
    // The heap's owner needs no gate: it has loaded koffi already. It may also run programs from its exit listeners, by
    // when the gate is closed.
    return ownsHeap(this.memory) ? load() : passGate(this.buffer, load);
  }

  #contents(address: number): Uint8Array {
    return new Uint8Array(this.buffer, address + HEADER_BYTES, this.words[address / 4 + 1]);
  }
}

const clients = new WeakMap<WebAssembly.Memory, HeapClient>();

export function clientOf(memory: WebAssembly.Memory): HeapClient {
  let client = clients.get(memory);
  if (!client) clients.set(memory, (client = new HeapClient(memory)));
  return client;
}
