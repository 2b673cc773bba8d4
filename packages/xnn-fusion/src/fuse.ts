import { type DataType, drain, sameList, type Shape, type TensorData, type TensorType } from '@heddle/types';
import type { Explanation } from './compile/explain.js';
import { atOnce, type Binding, checkCount, Fusion, type FusionOptions, type Match, type Subgraph } from './fusion.js';
import { checkDataType } from './graph/dtype.js';
import { type Elements, toTensorData } from './graph/host-data.js';
import type { Value } from './graph/node.js';
import { checkType, invalid } from './graph/shape.js';
import { type Access, Storage } from './runtime/storage.js';
import { teamFor } from './runtime/team.js';
import { threadCount, warmUp } from './runtime/workers.js';
import { type TargetChoice, targets } from './targets/targets.js';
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
  /** How many programs to keep compiled, each for some range of input shapes and one set of constants. The default is 32. */
  readonly maxCachedShapes?: number;
  /**
   * For each input, the axes whose sizes will change from call to call. The first program then serves other sizes too.
   * Without this, that takes a second program, made when a size is first seen to change.
   */
  readonly varyingAxes?: readonly (readonly number[] | undefined)[];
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

/** Checks what `fuse` and `fuseResident` are given. */
export function fusionFor(build: (...args: never[]) => unknown, options: FuseOptions): Fusion {
  if (typeof build !== 'function') invalid('fuse: pass a function such as (g, x, y) => g.add(x, y).');
  const { varyingAxes = [] } = options;
  const isList = (axes: unknown): boolean =>
    Array.isArray(axes) && axes.every((axis) => Number.isInteger(axis) && axis >= 0);
  if (!Array.isArray(varyingAxes) || !varyingAxes.every((axes) => axes === undefined || isList(axes))) {
    invalid(
      `varyingAxes must hold a list of axes for each input, such as [[0], []], not ${JSON.stringify(varyingAxes)}.`,
    );
  }
  const capacity = checkCount(options.maxCachedShapes, 'maxCachedShapes') ?? DEFAULT_CACHED_SHAPES;
  return new Fusion(options.name ?? (build.name || 'fused'), options, capacity);
}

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
  readonly match: Match;
  readonly accesses: Access[];
  readonly copies: Storage[];
  readonly results: Storage[];
}

/** A function on tensors, made by `fuse`. The caller owns the tensors that it returns. */
export class Fused<Values extends Built = Built, Parameters extends readonly Value[] = Value[]> implements Disposable {
  readonly #fusion: Fusion;
  readonly #build: (g: Subgraph, ...inputs: Value[]) => Values;
  readonly #varyingAxes: FuseOptions['varyingAxes'];
  /** The inputs of the latest call and what served them, so that a call like it need not search again. */
  #latest: { readonly bindings: readonly Binding[]; readonly match: Match } | undefined;

  /** @internal */
  constructor(build: (g: Subgraph, ...inputs: Value[]) => Values, options: FuseOptions) {
    this.#fusion = fusionFor(build, options);
    this.#varyingAxes = structuredClone(options.varyingAxes);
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

  /** Starts any workers that long runs will need, so that they boot while the caller does other things. It does not wait. */
  startWorkers(): void {
    const { engine } = targets[this.target.name];
    if (!teamFor(engine, {})) warmUp(engine, Infinity, this.#fusion);
  }

  /** Runs on other threads, and leaves the event loop free. An abort stops it before its next kernel. */
  async run(inputs: Inputs<Parameters>, { signal }: { signal?: AbortSignal } = {}): Promise<Results<Values>> {
    const call = this.#prepare(inputs);
    try {
      await call.match.variant.executable.run(call.accesses, call.match.symbols, {
        threads: this.#fusion.threads,
        signal,
      });
      return this.#takeResults(call);
    } finally {
      this.#free(call);
    }
  }

  /** Runs on this thread, with the pool's help. */
  runSync(inputs: Inputs<Parameters>): Results<Values> {
    const match = this.#latestFor(inputs);
    if (match && !match.variant.returnsList) return this.#runOne(match, inputs) as Results<Values>;
    const call = this.#prepare(inputs);
    try {
      call.match.variant.executable.runSync(call.accesses, call.match.symbols, this.#fusion);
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
    const { variant, symbols } = this.#matchFor(types);
    return variant.executable.explain(symbols);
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

  #latestFor(inputs: readonly Input[]): Match | undefined {
    const latest = this.#latest;
    return latest && !latest.match.variant.isDropped && fitBindings(inputs, latest.bindings) ? latest.match : undefined;
  }

  /** The short way, for one result and inputs that are already in the heap. */
  #runOne({ variant: { executable }, symbols }: Match, inputs: readonly Input[]): Tensor {
    const addresses: number[] = [];
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      if (!(input instanceof Tensor)) continue;
      const storage = input.storage();
      storage.checkIdle(0, storage.bytes, false, this.#fusion.name);
      addresses.push(storage.address);
    }
    const { types, bytes } = executable.resultsFor(symbols);
    const result = new Storage(types[0], 'result', bytes[0]);
    addresses.push(result.address);
    try {
      executable.runSyncAt(addresses, symbols, this.#fusion);
    } catch (error) {
      result.dispose();
      throw error;
    }
    return new Tensor(result);
  }

  #matchFor(inputs: readonly TensorType[]): Match {
    const bindings = inputs.map(bindingOf);
    let family = '';
    for (const { type, captured } of bindings)
      family += captured ? captured.key : `;${type.dtype}:${type.shape.length}`;
    const build = atOnce((g, values) => this.#build(g, ...values));
    const match =
      this.#fusion.find(
        family,
        bindings.map(({ type }) => type.shape),
      ) ?? drain(this.#fusion.trace({ family, bindings, build, varyingAxes: this.#varyingAxes }));
    this.#latest = { bindings, match };
    return match;
  }

  #prepare(inputs: readonly Input[]): Call {
    const latest = this.#latestFor(inputs);
    const checked = latest ? (inputs as readonly (Tensor | Constant)[]) : this.#each(inputs, checkInput);
    const call: Call = { match: latest ?? this.#matchFor(checked), accesses: [], copies: [], results: [] };
    try {
      for (const input of checked) {
        if (input instanceof Constant) continue;
        const storage = input instanceof Tensor ? input.storage() : storeCopy(input, 'input');
        if (!(input instanceof Tensor)) call.copies.push(storage);
        call.accesses.push(whole(storage, false));
      }
      for (const type of call.match.variant.executable.resultsFor(call.match.symbols).types) {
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

  #takeResults({ match, results }: Call): Results<Values> {
    const tensors = results.splice(0).map((storage) => new Tensor(storage));
    return (match.variant.returnsList ? tensors : tensors[0]) as Results<Values>;
  }

  #free({ copies, results }: Call): void {
    for (const storage of copies) storage.dispose();
    for (const storage of results) storage.dispose();
  }
}

/**
 * Makes a function on tensors from a builder, which is called once for each set of input types and shapes. Once a size
 * has changed, one call serves all its values, unless the builder reads that size from a `shape`.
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
