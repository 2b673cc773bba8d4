import type { DataType, Shape, TensorData, TensorType } from '@heddle/types';
import type { Explanation } from './compile/explain.js';
import { type Binding, checkCount, Fusion, type FusionOptions, type Subgraph, type Variant } from './fusion.js';
import { checkDataType } from './graph/dtype.js';
import { type Elements, toTensorData } from './graph/host-data.js';
import type { Value } from './graph/node.js';
import { invalid } from './graph/shape.js';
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

const DEFAULT_CACHED_SHAPES = 32;

const whole = (storage: Storage, writes: boolean): Access => ({ storage, begin: 0, end: storage.bytes, writes });

function checkInput(input: Input, what: string): Tensor | Constant | TensorData {
  if (input instanceof Tensor || input instanceof Constant) return input;
  if (input?.data === undefined || input.shape === undefined) {
    invalid(`${what} must be a tensor or constant made on this thread, or { data, shape }.`);
  }
  return toTensorData(input.data, input.shape, input.dtype, what);
}

/** One call's memory: the accesses of the run, and the storages that were made for it. */
interface Call {
  readonly variant: Variant;
  readonly accesses: Access[];
  readonly copies: Storage[];
  readonly results: Storage[];
}

/** A function on tensors, made by `fuse`. The caller owns the tensors that it returns. */
export class Fused<Values extends Built = Built> implements Disposable {
  readonly #fusion: Fusion;
  readonly #build: (g: Subgraph, ...inputs: Value[]) => Values;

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
  async run(inputs: readonly Input[], { signal }: { signal?: AbortSignal } = {}): Promise<Results<Values>> {
    const call = this.#prepare(inputs);
    try {
      await call.variant.executable.run(call.accesses, { threads: this.#fusion.threads, signal });
      return this.#takeResults(call);
    } finally {
      this.#free(call);
    }
  }

  /** Runs on this thread, with the pool's help. */
  runSync(inputs: readonly Input[]): Results<Values> {
    const call = this.#prepare(inputs);
    try {
      call.variant.executable.runSync(call.accesses, this.#fusion);
      return this.#takeResults(call);
    } finally {
      this.#free(call);
    }
  }

  /** Compiles for these inputs without running, and tells the kernels and the memory plan. A shape alone will do as an input. */
  explain(inputs: readonly (Input | { readonly shape: Shape; readonly dtype?: DataType })[]): Explanation {
    const types = this.#each(inputs, (input, what) =>
      input instanceof Tensor || input instanceof Constant || 'data' in input
        ? checkInput(input, what)
        : { dtype: checkDataType(input.dtype ?? 'f32'), shape: input.shape },
    );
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

  #variantFor(inputs: readonly TensorType[]): Variant {
    let key = '';
    for (const input of inputs)
      key += input instanceof Constant ? input.storage().key : `;${input.dtype}:${input.shape.join()}`;
    const bind = (input: TensorType): Binding => ({
      type: { dtype: input.dtype, shape: [...input.shape] },
      captured: input instanceof Constant ? input.storage() : undefined,
    });
    return (
      this.#fusion.cached(key) ?? this.#fusion.compile(key, inputs.map(bind), (g, values) => this.#build(g, ...values))
    );
  }

  #prepare(inputs: readonly Input[]): Call {
    const checked = this.#each(inputs, checkInput);
    const call: Call = { variant: this.#variantFor(checked), accesses: [], copies: [], results: [] };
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

  #takeResults({ variant: { executable, returnsList }, results }: Call): Results<Values> {
    const tensors = results.splice(0).map((storage, i) => new Tensor(executable.resultTypes[i], storage));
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
export function fuse<const Values extends Built>(
  build: (g: Subgraph, ...inputs: Value[]) => Values,
  options: FuseOptions = {},
): Fused<Values> {
  return new Fused(build, options);
}
