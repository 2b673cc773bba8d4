import { type DataType, drain, sameList, type TensorType } from '@heddle/types';
import type { Explanation } from '../compile/explain.js';
import type { Value } from '../graph/node.js';
import { invalid } from '../graph/shape.js';
import { keptAlive } from '../runtime/lease.js';
import { currentOwner, type Owner } from '../runtime/owner.js';
import { type Access, Storage } from '../runtime/storage.js';
import { teamFor } from '../runtime/team.js';
import { threadCount, warmUp } from '../runtime/workers.js';
import { type TargetChoice, targets } from '../targets/targets.js';
import { Constant, storeCopy, Tensor } from '../tensors/tensor.js';
import {
  type Arguments,
  bindingOf,
  checkInput,
  checkInputType,
  checkOut,
  fitBindings,
  readArguments,
  withNamedValues,
} from './arguments.js';
import { checkFuseOptions, checkRunOptions, checkRunSyncOptions, type FuseOptions, fusionFor } from './fuse-options.js';
import type {
  BuilderParameters,
  Built,
  Input,
  Inputs,
  InputType,
  OneForEach,
  PositionalValues,
  Results,
  ResultsFor,
  RunInput,
  RunOptions,
  RunSyncOptions,
} from './fuse-types.js';
import { atOnce, type Binding, type Fusion, type Match, type Subgraph } from './fusion.js';

const whole = (storage: Storage, writes: boolean): Access => ({ storage, begin: 0, end: storage.bytes, writes });

/** One call's memory: the accesses of the run, and the storages that were made for it. */
interface Call {
  readonly match: Match;
  readonly accesses: Access[];
  readonly copies: Storage[];
  readonly results: Storage[];
  readonly out: readonly Tensor[] | undefined;
}

/** The types of a call's arguments, and the traced graph that served them. */
interface Served extends Pick<Arguments, 'names' | 'overlaps'> {
  readonly bindings: readonly Binding[];
  readonly match: Match;
}

type Builder = (g: Subgraph, ...inputs: unknown[]) => unknown;

/** A function on tensors, made by `fuse`. The caller owns the tensors that it returns. */
export class Fused<Values extends Built = Built, Parameters extends BuilderParameters = Value[]> implements Disposable {
  readonly #fusion: Fusion;
  readonly #build: Builder;
  readonly #varyingAxes: FuseOptions['varyingAxes'];
  /** Kept so that a call like the latest need not search again. */
  #latest: Served | undefined;

  /** @internal */
  constructor(build: Builder, options: FuseOptions) {
    checkFuseOptions(options);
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
  run<const Given extends OneForEach<Parameters, RunInput>, Declared extends DataType = DataType>(
    inputs: Given,
    options?: RunOptions,
  ): Promise<ResultsFor<Values, Given, Declared>>;
  /** The same, for code that is generic in the builder's parameters. */
  run(
    inputs: Inputs<Parameters> | OneForEach<Parameters, Input>,
    options?: { signal?: AbortSignal },
  ): Promise<Results<Values>>;
  async run(inputs: unknown, options?: RunOptions): Promise<unknown> {
    if (options) checkRunOptions(options);
    const owner = currentOwner();
    const call = this.#prepare(readArguments(inputs, options?.out, this.#fusion.name));
    try {
      await call.match.traced.executable.run(call.accesses, call.match.symbols, {
        threads: this.#fusion.threads,
        signal: options?.signal,
      });
      return this.#takeResults(call, owner);
    } finally {
      this.#free(call);
    }
  }

  /** Runs on this thread, with the pool's help. */
  runSync<const Given extends OneForEach<Parameters, RunInput>, Declared extends DataType = DataType>(
    inputs: Given,
    options?: RunSyncOptions,
  ): ResultsFor<Values, Given, Declared>;
  /** The same, for code that is generic in the builder's parameters. */
  runSync(inputs: Inputs<Parameters> | OneForEach<Parameters, Input>): Results<Values>;
  runSync(inputs: unknown, options?: RunSyncOptions): unknown {
    if (options) checkRunSyncOptions(options);
    const given = readArguments(inputs, options?.out, this.#fusion.name);
    const match = this.#latestFor(given);
    keptAlive.push(given.inputs);
    try {
      return match && !match.traced.returnsList ? this.#runOne(match, given) : this.#runAny(given);
    } finally {
      keptAlive.pop();
    }
  }

  /** Compiles for these inputs without running, and tells the kernels and the memory plan. A shape alone will do as an input. */
  explain(inputs: OneForEach<Parameters, RunInput | InputType>): Explanation;
  /** The same, for code that is generic in the builder's parameters. */
  explain(inputs: { readonly [Index in keyof Parameters]: Input | InputType }): Explanation;
  explain(inputs: unknown): Explanation {
    const given = readArguments(inputs, undefined, this.#fusion.name);
    const { traced, symbols } = this.#matchFor(this.#each(given, checkInputType), given);
    return traced.executable.explain(symbols);
  }

  /** Frees its code and packed weights, once the runs under way have finished. */
  dispose(): void {
    this.#fusion.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #each<To>({ inputs, names }: Arguments, check: (input: unknown, what: string) => To): To[] {
    const { name } = this.#fusion;
    const parameters = this.#build.length - 1;
    if (names && parameters > 1)
      invalid(
        `${name} takes ${parameters} inputs in an array. To name them, write its builder as (g, { x, y }) => ...`,
      );
    if (!names && inputs.length < parameters) invalid(`${name} takes ${parameters} inputs, and got ${inputs.length}.`);
    return inputs.map((input, i) => check(input, `Input ${names?.[i] ?? i} of ${name}`));
  }

  #latestFor({ inputs, names, overlaps }: Arguments): Match | undefined {
    const latest = this.#latest;
    if (!latest || latest.match.traced.isDropped || latest.overlaps !== overlaps) return undefined;
    const isNamedAlike = names && latest.names ? sameList(names, latest.names) : names === latest.names;
    return isNamedAlike && fitBindings(inputs, latest.bindings) ? latest.match : undefined;
  }

  /** The fast path of `runSync`, for one result and inputs that are already in the heap. */
  #runOne({ traced: { executable }, symbols }: Match, { inputs, out }: Arguments): Tensor {
    const { name } = this.#fusion;
    const addresses: number[] = [];
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      if (!(input instanceof Tensor)) continue;
      const storage = input.storage();
      storage.checkIdle(0, storage.bytes, false, name);
      addresses.push(storage.address);
    }
    const { types, bytes } = executable.resultsFor(symbols);
    if (out) checkOut(out, types, name);
    const result = out ? out[0].storage() : new Storage(types[0], 'result', bytes[0]);
    if (out) result.checkIdle(0, result.bytes, true, name);
    addresses.push(result.address);
    try {
      executable.runSyncAt(addresses, symbols, this.#fusion);
    } catch (error) {
      if (!out) result.dispose();
      throw error;
    }
    return out ? out[0] : new Tensor(result, 'result', currentOwner());
  }

  #runAny(given: Arguments): Tensor | Tensor[] {
    const call = this.#prepare(given);
    try {
      call.match.traced.executable.runSync(call.accesses, call.match.symbols, this.#fusion);
      return this.#takeResults(call, currentOwner());
    } finally {
      this.#free(call);
    }
  }

  #matchFor(inputs: readonly TensorType[], { names, overlaps }: Arguments): Match {
    const bindings = inputs.map(bindingOf);
    let family = (overlaps ? 'in place ' : '') + (names ? JSON.stringify(names) : '');
    for (const { type, captured } of bindings)
      family += captured ? captured.key : `;${type.dtype}:${type.shape.length}`;
    const build = atOnce((g, values) =>
      names
        ? withNamedValues(names, values, this.#fusion.name, (named) => this.#build(g, named))
        : this.#build(g, ...values),
    );
    const match =
      this.#fusion.find(
        family,
        bindings.map(({ type }) => type.shape),
      ) ??
      drain(
        this.#fusion.trace({ family, bindings, build, varyingAxes: this.#varyingAxes, overlaps, inputNames: names }),
      );
    this.#latest = { bindings, match, names, overlaps };
    return match;
  }

  #prepare(given: Arguments): Call {
    const { out } = given;
    const latest = this.#latestFor(given);
    const checked = latest ? (given.inputs as readonly (Tensor | Constant)[]) : this.#each(given, checkInput);
    const match = latest ?? this.#matchFor(checked, given);
    const { types } = match.traced.executable.resultsFor(match.symbols);
    if (out) checkOut(out, types, this.#fusion.name);
    const call: Call = { match, accesses: [], copies: [], results: [], out };
    keptAlive.push(checked);
    try {
      for (const input of checked) {
        if (input instanceof Constant) continue;
        const storage = input instanceof Tensor ? input.storage() : storeCopy(input, 'input');
        if (!(input instanceof Tensor)) call.copies.push(storage);
        call.accesses.push(whole(storage, false));
      }
      for (let i = 0; i < types.length; i++) {
        const storage = out ? out[i].storage() : new Storage(types[i], 'result');
        if (!out) call.results.push(storage);
        call.accesses.push(whole(storage, true));
      }
      return call;
    } catch (error) {
      this.#free(call);
      throw error;
    } finally {
      keptAlive.pop();
    }
  }

  #takeResults({ match, results, out }: Call, owner: Owner | undefined): Tensor | Tensor[] {
    const tensors = out ? [...out] : results.splice(0).map((storage) => new Tensor(storage, 'result', owner));
    return match.traced.returnsList ? tensors : tensors[0];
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
export function fuse<const Values extends Built, Parameters extends Value[] | [object] = PositionalValues>(
  build: (g: Subgraph, ...inputs: Parameters) => Values,
  options: FuseOptions = {},
): Fused<Values, Parameters> {
  return new Fused(build as Builder, options);
}
