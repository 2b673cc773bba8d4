// Reads the overloads and options of `InferenceSession.create()`.
import { inspect } from 'node:util';
import { isAnyArrayBuffer, isUint8Array } from 'node:util/types';
import { HeddleError, optionChecker } from '@heddle/types';
import type { FuseOptions } from '@heddle/xnn-fusion';
import type { InferenceSession as Ort } from 'onnxruntime-common';
import { invalid, quote } from '../errors.js';
import type { OutputPort } from '../graph/graph.js';
import { defaultThreads, PROVIDERS } from './platform.js';
import { isRecord } from './tensors.js';

/** onnxruntime's session options. Those that have no meaning here are accepted. */
export interface ExtendedSessionOptions extends Ort.SessionOptions {
  /** Forces a target, such as `wasm` or `avx2`. The default is `HEDDLE_TARGET`, or else the best for this CPU. */
  target?: string;
  /**
   * A directory in which compiled programs and packed weights are kept, so that later processes start faster. The
   * default is `HEDDLE_CACHE_DIR`. Without either, or with the empty string, nothing is kept.
   */
  cacheDirectory?: string;
}

const checkSessionOptionNames = optionChecker<ExtendedSessionOptions>('InferenceSession', {
  cacheDirectory: true,
  enableCpuMemArena: true,
  enableGraphCapture: true,
  enableMemPattern: true,
  enableProfiling: true,
  epContextDataRead: true,
  executionMode: true,
  executionProviders: true,
  externalData: true,
  extra: true,
  freeDimensionOverrides: true,
  graphOptimizationLevel: true,
  interOpNumThreads: true,
  intraOpNumThreads: true,
  logId: true,
  logSeverityLevel: true,
  logVerbosityLevel: true,
  optimizedModelFilePath: true,
  preferredOutputLocation: true,
  profileFilePrefix: true,
  target: true,
});

/** The execution providers that a session can be asked for. */
export const listSupportedBackends = (): { name: string; bundled: boolean }[] =>
  PROVIDERS.map((name) => ({ name, bundled: true }));

/** Checks an options argument. As in onnxruntime, null means no options and any object is accepted, even an array. */
export function optionsOf(options: unknown): object {
  if (options === undefined) return {};
  if (typeof options !== 'object') invalid(`The options must be an object, not ${inspect(options, { depth: 0 })}.`);
  return options ?? {};
}

/** Reads `(path | bytes, options?)` and `(buffer, byteOffset?, byteLength?, options?)`. */
export function readCreateArguments(
  model: unknown,
  rest: readonly unknown[],
): [string | Uint8Array, ExtendedSessionOptions] {
  if (typeof model === 'string' || isUint8Array(model)) return [model, checkOptions(optionsOf(rest[0]))];
  if (!isAnyArrayBuffer(model))
    invalid('The model must be a path, a Uint8Array or an ArrayBuffer. In a browser, give its URL as a string.');
  // The options may take the place of the offset or of the length, and then nothing after them is read.
  const optionsAt = rest.slice(0, 2).findIndex(isRecord);
  const range = rest.slice(0, optionsAt < 0 ? 2 : optionsAt).map((x) => x ?? undefined);
  const [offset = 0, length = model.byteLength - Number(offset)] = range;
  const isCount = (x: unknown): x is number => Number.isSafeInteger(x) && (x as number) >= 0;
  if (!isCount(offset) || !isCount(length) || offset + length > model.byteLength) {
    throw new HeddleError(
      'OUT_OF_RANGE',
      `${length} bytes from ${offset} do not lie in a buffer of ${model.byteLength}.`,
    );
  }
  return [new Uint8Array(model, offset, length), checkOptions(optionsOf(rest[optionsAt < 0 ? 2 : optionsAt]))];
}

/** Checks the options, and returns those that have an effect here. A null option takes its default. */
function checkOptions(options: ExtendedSessionOptions): ExtendedSessionOptions {
  checkSessionOptionNames(options);
  const executionProviders = options.executionProviders || [];
  const intraOpNumThreads = options.intraOpNumThreads ?? defaultThreads();
  const freeDimensionOverrides = options.freeDimensionOverrides ?? {};
  if (!Array.isArray(executionProviders)) invalid("executionProviders must be an array, such as ['cpu'].");
  const asked = executionProviders.map((provider) => (typeof provider === 'string' ? provider : provider?.name));
  if (asked.length > 0 && !listSupportedBackends().some(({ name }) => asked.includes(name))) {
    throw new HeddleError(
      'UNAVAILABLE',
      `None of the execution providers ${asked.join(', ')} is available. Add '${PROVIDERS[0]}'.`,
    );
  }
  if (!Number.isInteger(intraOpNumThreads) || intraOpNumThreads < 0) {
    invalid(`intraOpNumThreads must be a whole number, or 0 for every core, not ${intraOpNumThreads}.`);
  }
  if (!isRecord(freeDimensionOverrides)) invalid('freeDimensionOverrides must be an object of sizes by name.');
  for (const [name, size] of Object.entries(freeDimensionOverrides)) {
    if (!Number.isInteger(size) || size < 0) invalid(`freeDimensionOverrides: ${quote(name)} cannot be ${size}.`);
  }
  const cacheDirectory = options.cacheDirectory ?? process.env.HEDDLE_CACHE_DIR ?? '';
  if (typeof cacheDirectory !== 'string') invalid(`cacheDirectory must be a path, not ${inspect(cacheDirectory)}.`);
  return {
    cacheDirectory,
    intraOpNumThreads,
    freeDimensionOverrides,
    graphOptimizationLevel: options.graphOptimizationLevel,
    externalData: options.externalData ?? undefined,
    target: options.target ?? undefined,
  };
}

/** The compiler's options for a session. `name` is what a profile calls the model. */
export const fuseOptionsOf = (
  name: string,
  { target, intraOpNumThreads, graphOptimizationLevel }: ExtendedSessionOptions,
): FuseOptions => ({
  name,
  target,
  threads: intraOpNumThreads || undefined,
  useWinograd: graphOptimizationLevel !== 'disabled',
});

/** Gives symbolic dimensions the sizes that `freeDimensionOverrides` names. */
export function overrideDimensions<P extends OutputPort>(
  port: P,
  { freeDimensionOverrides: sizes = {} }: ExtendedSessionOptions,
): P {
  const shape = port.shape?.map((size) =>
    typeof size === 'string' && Object.hasOwn(sizes, size) ? sizes[size] : size,
  );
  return { ...port, shape };
}
