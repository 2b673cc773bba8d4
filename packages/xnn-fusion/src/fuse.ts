import type { DataType, Shape, TensorData, TensorType } from '@heddle/types';
import type { Explanation } from './compile/explain.js';
import { type Binding, checkCount, Fusion, type FusionOptions, type Subgraph, type Variant } from './fusion.js';
import { checkDataType } from './graph/dtype.js';
import { type Elements, toTensorData } from './graph/host-data.js';
import type { Value } from './graph/node.js';
import { checkType, invalid, sameList } from './graph/shape.js';
import { threadCount } from './runtime/launch.js';
import { type Access, Storage } from './runtime/storage.js';
import type { TargetChoice } from './targets/targets.js';
import { Constant, storeCopy, Tensor } from './tensor.js';

/** Elements in ordinary memory. They are copied when the run is asked for. */
export interface HostInput {
  readonly data: Elements;
  readonly shape: Shape;
  readonly dtype?: DataType;
}

/** An input of a fused function. A `Constant` is compiled in, and packed once. */
export type Input = Tensor | Constant | HostInput;

/** Options of `fuse`. */
export interface FuseOptions extends FusionOptions {
  /** Names it in profiles and errors. */
  readonly name?: string;
  /** How many sets of input shapes and constants to keep compiled. The default is 32. */
  readonly maxCachedShapes?: number;
}

/** What a builder returns: one value, or an array of them. */
export type Built = Value | readonly Value[];

/** One tensor for each value that a builder returns. */
export type Results<Values extends Built> = Values extends Value
  ? Tensor
  : { -readonly [Index in keyof Values]: Tensor };

/** One input for each value that a builder takes. */
export type Inputs<Parameters extends readonly Value[]> = { readonly [Index in keyof Parameters]: Input };

/** An input's type and shape without its elements. */
interface InputType {
  readonly shape: Shape;
  readonly dtype?: DataType;
}

const DEFAULT_CACHED_SHAPES = 32;

const whole = (storage: Storage, writes: boolean): Access => ({ storage, begin: 0, end: storage.bytes, writes });

function checkInput(input: Input, what: string): Tensor | Constant | TensorData {
  if (input instanceof Tensor || input instanceof Constant) return input;
  if (input?.data === undefined || input.shape === undefined) {
    invalid(`${what} must be a tensor or constant made on this thread, or { data, shape }.`);
  }
  return toTensorData(input.data, input.shape, input.dtype, what);
}

const bindingOf = (input: TensorType): Binding =>
  input instanceof Tensor || input instanceof Constant
    ? { type: input.storage().type, captured: input instanceof Constant ? input.storage() : undefined }
    : { type: { dtype: input.dtype, shape: [...input.shape] } };

/** Whether these are tensors and constants that the bindings were made for, or could have been. */
function fitBindings(inputs: readonly Input[], bindings: readonly Binding[]): boolean {
  if (!Array.isArray(inputs) || inputs.length !== bindings.length) return false;
  for (let i = 0; i < bindings.length; i++) {
    const input: unknown = inputs[i];
    const { type, captured } = bindings[i];
    if (captured) {
      if (!(input instanceof Constant) || input.storage() !== captured) return false;
    } else {
      if (!(input instanceof Tensor)) return false;
      const given = input.storage().type;
      if (given !== type && !(given.dtype === type.dtype && sameList(given.shape, type.shape))) return false;
    }
  }
  return true;
}

/** One call's memory: the accesses of the run, and the storages that were made for it. */
interface Call {
  readonly variant: Variant;
  readonly accesses: Access[];
  readonly copies: Storage[];
  readonly results: Storage[];
}

/** A function on tensors, made by `fuse`. The caller owns the tensors that it returns. */
export class Fused<Values extends Built = Built, Parameters extends readonly Value[] = Value[]> implements Disposable {
  readonly #fusion: Fusion;
  readonly #build: (g: Subgraph, ...inputs: Value[]) => Values;
  /** The inputs of the latest call and their key, so that a call like it need not make the key again. */
  #latest: { readonly bindings: readonly Binding[]; readonly key: string } | undefined;

  /** @internal */
  constructor(build: (g: Subgraph, ...inputs: Value[]) => Values, options: FuseOptions) {
    if (typeof build !== 'function') invalid('fuse: pass a function such as (g, x, y) => g.add(x, y).');
    const capacity = checkCount(options.maxCachedShapes, 'maxCachedShapes') ?? DEFAULT_CACHED_SHAPES;
    this.#fusion = new Fusion(options.name ?? (build.name || 'fused'), options, capacity);
    this.#build = build;
  }

  /** The instruction set that it is compiled to, and why. */
  get target(): TargetChoice {
    return this.#fusion.target;
  }

  /** The most threads that a run uses. */
  get threads(): number {
    return threadCount(this.#fusion);
  }

  /** Runs on the thread pool, and leaves the event loop free. An abort stops it before its next kernel. */
  async run(inputs: Inputs<Parameters>, { signal }: { signal?: AbortSignal } = {}): Promise<Results<Values>> {
    const call = this.#prepare(inputs);
    try {
      await call.variant.executable.run(call.accesses, { threads: this.#fusion.threads, signal });
      return this.#takeResults(call);
    } finally {
      this.#free(call);
    }
  }

  /** Runs on this thread, with the pool's help. */
  runSync(inputs: Inputs<Parameters>): Results<Values> {
    const variant = this.#latestFor(inputs);
    if (variant && !variant.returnsList) return this.#runOne(variant, inputs) as Results<Values>;
    const call = this.#prepare(inputs);
    try {
      call.variant.executable.runSync(call.accesses, this.#fusion);
      return this.#takeResults(call);
    } finally {
      this.#free(call);
    }
  }

  /** Compiles for these inputs without running, and tells the kernels and the memory plan. A shape alone will do as an input. */
  explain(inputs: { readonly [Index in keyof Parameters]: Input | InputType }): Explanation {
    const types = this.#each<Input | InputType, TensorType>(inputs, (input, what) => {
      if (input?.shape === undefined || input instanceof Tensor || input instanceof Constant || 'data' in input)
        return checkInput(input as Input, what);
      const type = { dtype: checkDataType(input.dtype ?? 'f32'), shape: input.shape };
      checkType(type, what);
      return type;
    });
    return this.#variantFor(types).executable.explain();
  }

  /** Frees its code and packed weights, once the runs under way have finished. */
  dispose(): void {
    this.#fusion.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #each<From, To>(inputs: readonly From[], check: (input: From, what: string) => To): To[] {
    const { name } = this.#fusion;
    if (!Array.isArray(inputs)) invalid(`${name}: pass the inputs in an array.`);
    if (inputs.length < this.#build.length - 1)
      invalid(`${name} takes ${this.#build.length - 1} inputs, and got ${inputs.length}.`);
    return inputs.map((input, i) => check(input, `Input ${i} of ${name}`));
  }

  #latestFor(inputs: readonly Input[]): Variant | undefined {
    const latest = this.#latest;
    return latest && fitBindings(inputs, latest.bindings) ? this.#fusion.cached(latest.key) : undefined;
  }

  /** The short way, for one result and inputs that are already in the heap. */
  #runOne({ executable }: Variant, inputs: readonly Input[]): Tensor {
    const addresses: number[] = [];
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      if (!(input instanceof Tensor)) continue;
      const storage = input.storage();
      storage.checkIdle(0, storage.bytes, false, this.#fusion.name);
      addresses.push(storage.address);
    }
    const result = new Storage(executable.resultTypes[0], 'result', executable.resultBytes[0]);
    addresses.push(result.address);
    try {
      executable.runSyncAt(addresses, this.#fusion);
    } catch (error) {
      result.dispose();
      throw error;
    }
    return new Tensor(result);
  }

  #variantFor(inputs: readonly TensorType[]): Variant {
    const bindings = inputs.map(bindingOf);
    let key = '';
    for (const { type, captured } of bindings) key += captured ? captured.key : `;${type.dtype}:${type.shape.join()}`;
    this.#latest = { bindings, key };
    return this.#fusion.cached(key) ?? this.#fusion.compile(key, bindings, (g, values) => this.#build(g, ...values));
  }

  #prepare(inputs: readonly Input[]): Call {
    const latest = this.#latestFor(inputs);
    const checked = latest ? (inputs as readonly (Tensor | Constant)[]) : this.#each(inputs, checkInput);
    const call: Call = { variant: latest ?? this.#variantFor(checked), accesses: [], copies: [], results: [] };
    try {
      for (const input of checked) {
        if (input instanceof Constant) continue;
        const storage = input instanceof Tensor ? input.storage() : storeCopy(input, 'input');
        if (!(input instanceof Tensor)) call.copies.push(storage);
        call.accesses.push(whole(storage, false));
      }
      for (const type of call.variant.executable.resultTypes) {
        const storage = new Storage(type, 'result');
        call.results.push(storage);
        call.accesses.push(whole(storage, true));
      }
      return call;
    } catch (error) {
      this.#free(call);
      throw error;
    }
  }

  #takeResults({ variant: { returnsList }, results }: Call): Results<Values> {
    const tensors = results.splice(0).map((storage) => new Tensor(storage));
    return (returnsList ? tensors : tensors[0]) as Results<Values>;
  }

  #free({ copies, results }: Call): void {
    for (const storage of copies) storage.dispose();
    for (const storage of results) storage.dispose();
  }
}

/**
 * Makes a function on tensors from a builder, which is called once for each set of input types and shapes.
 *
 * @example
 * using layer = fuse((g, x, w, b) => g.relu(g.add(g.dot(x, w), b)));
 * using y = await layer.run([x, w, b]);
 */
export function fuse<const Values extends Built, Parameters extends Value[] = Value[]>(
  build: (g: Subgraph, ...inputs: Parameters) => Values,
  options: FuseOptions = {},
): Fused<Values, Parameters> {
  return new Fused(build as (g: Subgraph, ...inputs: Value[]) => Values, options);
}
