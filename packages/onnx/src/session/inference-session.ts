import { HeddleError, type TensorData } from '@heddle/types';
import { fuse, type Fused, type FuseOptions, trimHeap } from '@heddle/xnn-fusion';
import type { InferenceSession as Ort } from 'onnxruntime-common';
import type { OutputPort, Port } from '../graph/graph.js';
import { basename } from '../load/files.js';
import type { Weights } from '../load/weights.js';
import { type ExtendedSessionOptions, fuseOptionsOf, overrideDimensions, readCreateArguments } from './arguments.js';
import { readFeeds } from './feeds.js';
import { GraphRunner } from './graph-runner.js';
import { disposeAll } from './heap-value.js';
import { openModel, withModel } from './open-model.js';
import { prepareCached } from './prepare-cached.js';
import { prepare, type Prepared } from './prepare.js';
import { isSlowToRead, toMetadata, toResult } from './results.js';
import { type ExtendedRunOptions, type Fetch, readRunArguments } from './run-arguments.js';
import type { Values } from './runner.js';
import { Tensor } from './tensor.js';
import { domain } from './tracing.js';

/**
 * From this size on, a model is sure to need the thread pool, so its workers start while the model loads. For a smaller
 * one they start only if the compiled code asks for them.
 */
const THREADED_BYTES = 2 ** 27;

/** The types that go with a session, under onnxruntime's names. */
// eslint-disable-next-line @typescript-eslint/no-namespace -- code written for onnxruntime names its types this way
export declare namespace InferenceSession {
  /** onnxruntime's options for `create()`, with `target` and `cacheDirectory`. */
  type SessionOptions = ExtendedSessionOptions;
  /** onnxruntime's options for `run()`, and `signal`. */
  type RunOptions = ExtendedRunOptions;
  /** Tensors by name. */
  type OnnxValueMapType = Ort.OnnxValueMapType;
  /** Tensors by name, where `null` asks for a new one. */
  type NullableOnnxValueMapType = Ort.NullableOnnxValueMapType;
  /** A tensor for each input, by name. */
  type FeedsType = Ort.FeedsType;
  /** The outputs to return: their names, or an object keyed by them. */
  type FetchesType = Ort.FetchesType;
  /** The outputs of a run, by name. */
  type ReturnType = Ort.ReturnType;
  /** What a model declares about an input or output. */
  type ValueMetadata = Ort.ValueMetadata;
  /** A tensor's declared name, type and shape. */
  type TensorValueMetadata = Ort.TensorValueMetadata;
  /** An execution provider, by name or with its options. Only `cpu` exists here. */
  type ExecutionProviderConfig = Ort.ExecutionProviderConfig;
}

/** A loaded ONNX model, with the interface of onnxruntime-node's class of this name. */
export class InferenceSession implements Ort {
  /** The names of the inputs that a run must be fed. */
  readonly inputNames: readonly string[];
  /** The names of the outputs. */
  readonly outputNames: readonly string[];
  /** Each input's declared type and shape. A free dimension is its symbolic name, or the empty string. */
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  /** Each output's declared type and shape. Results have the shape that is computed, whatever is declared. */
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** The instruction set that the model is compiled for, and why it was chosen. */
  readonly target: { readonly name: string; readonly reason: string };
  /** How many threads a run can use. */
  declare readonly threads: number;

  readonly #inputs: readonly Port[];
  readonly #outputs: readonly OutputPort[];
  readonly #weights: Weights;
  readonly #runner: GraphRunner;
  readonly #running = new Set<Promise<void>>();
  /** The label and the detail of its `run` events. */
  readonly #runInfo: { readonly label?: string; readonly detail: string };
  readonly #tracedRun = domain.wrap('run', this.#run, () => this.#runInfo);
  readonly #tracedRunSync = domain.wrap('run', this.#runSync, () => this.#runInfo);
  #released: Promise<void> | undefined;

  private constructor(
    { flow, partition, folder }: Prepared,
    weights: Weights,
    probe: Pick<Fused, 'target' | 'threads'>,
    fuseOptions: FuseOptions,
    options: InferenceSession.SessionOptions,
  ) {
    this.target = probe.target;
    this.#runInfo = { label: fuseOptions.name, detail: `${probe.target.name} (${probe.target.reason})` };
    // Asking for the pool's size starts its workers, which a small model never needs.
    Object.defineProperty(this, 'threads', { enumerable: true, get: () => probe.threads });
    this.#weights = weights;
    this.#inputs = flow.inputs;
    this.#runner = new GraphRunner(flow, partition, { ...fuseOptions, folder });
    this.#outputs = flow.outputs.map((port) => overrideDimensions(port, options));
    this.inputNames = this.#inputs.map((port) => port.name);
    this.outputNames = this.#outputs.map((port) => port.name);
    this.inputMetadata = this.#inputs.map(toMetadata);
    this.outputMetadata = this.#outputs.map(toMetadata);
  }

  /** Loads and checks a model from bytes or a path, which in a browser is a URL. It is compiled by its first run. */
  static create(
    model: string | Uint8Array | ArrayBufferLike,
    options?: InferenceSession.SessionOptions,
  ): Promise<InferenceSession>;
  /** Loads a model from part of a buffer. */
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: InferenceSession.SessionOptions,
  ): Promise<InferenceSession>;
  static async create(model: unknown, ...rest: unknown[]): Promise<InferenceSession> {
    const [source, options] = readCreateArguments(model, rest);
    const fuseOptions = fuseOptionsOf(typeof source === 'string' ? basename(source) : 'model', options);
    using _ = domain.scope('load', { label: fuseOptions.name, async: true });
    // This function is never run. Making it checks the compiler's options now, and tells the target and the thread
    // count that every segment will get.
    using probe = fuse((_, x) => x, fuseOptions);
    const { externalData, cacheDirectory } = options;
    return await withModel(source, openModel(source, externalData, Boolean(cacheDirectory)), async (model) => {
      if (model.size >= THREADED_BYTES) probe.startWorkers();
      const prepared = await (cacheDirectory ? prepareCached(model, cacheDirectory, options) : prepare(model, options));
      return new InferenceSession(prepared, model.weights, probe, fuseOptions, options);
    });
  }

  /** Runs the model off the calling thread. The feeds are copied by this call, and the results need no disposal. */
  run(feeds: InferenceSession.FeedsType, options?: InferenceSession.RunOptions): Promise<InferenceSession.ReturnType>;
  /** Runs the model, and returns only the outputs that `fetches` names. */
  run(
    feeds: InferenceSession.FeedsType,
    fetches: InferenceSession.FetchesType,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  run(feeds: unknown, first?: unknown, second?: unknown): Promise<InferenceSession.ReturnType> {
    return this.#tracedRun(feeds, first, second);
  }

  async #run(feeds: unknown, first: unknown, second: unknown): Promise<InferenceSession.ReturnType> {
    const values = this.#begin(feeds);
    let running: Promise<void> | undefined;
    try {
      const [fetches, { signal }] = readRunArguments(this.#outputs, first, second);
      running = this.#runner.start(values, signal);
      if (!running) return this.#collect(values, fetches);
      this.#running.add(running);
      await running;
      for (const [{ name }] of fetches) {
        const value = values.get(name) as TensorData;
        if (isSlowToRead(value, this.#inputs)) await value.fetch();
      }
      return this.#collect(values, fetches);
    } finally {
      if (running) this.#running.delete(running);
      disposeAll(values);
    }
  }

  /** Runs the model with the calling thread as one of its threads, and blocks until it is done. */
  runSync(feeds: InferenceSession.FeedsType, fetches?: InferenceSession.FetchesType): InferenceSession.ReturnType {
    return this.#tracedRunSync(feeds, fetches);
  }

  #runSync(feeds: unknown, fetches: unknown): InferenceSession.ReturnType {
    const values = this.#begin(feeds);
    try {
      const [wanted] = readRunArguments(this.#outputs, fetches, undefined);
      this.#runner.runSync(values);
      return this.#collect(values, wanted);
    } finally {
      disposeAll(values);
    }
  }

  /** Waits for the runs in flight, then frees the weights and the compiled code. Calling it again is harmless. */
  release(): Promise<void> {
    return (this.#released ??= Promise.allSettled(this.#running).then(() => {
      this.#runner.dispose();
      this.#weights.dispose();
      trimHeap();
    }));
  }

  /** The same as `release()`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  /** Accepted for code written for onnxruntime, and does nothing. `@heddle/profiler` records every session. */
  startProfiling(): void {}

  /** Accepted for code written for onnxruntime, and does nothing. */
  endProfiling(): void {}

  #begin(feeds: unknown): Values {
    if (this.#released) throw new HeddleError('FAILED_PRECONDITION', 'The session was released. Create a new one.');
    this.#weights.check();
    return readFeeds(feeds, this.#inputs, this.#weights.texts);
  }

  #collect(values: Values, fetches: readonly Fetch[]): InferenceSession.ReturnType {
    const results: Record<string, Tensor> = {};
    for (const [port, holder] of fetches) {
      const value = toResult(values, port, holder, this.#inputs) as Tensor;
      // Assigning to `__proto__` would set the object's prototype, so an output of that name is defined instead.
      if (port.name !== '__proto__') results[port.name] = value;
      else Object.defineProperty(results, port.name, { value, enumerable: true, writable: true, configurable: true });
    }
    return results;
  }
}
