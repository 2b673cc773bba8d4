// Reads the overloads and options of `InferenceSession.run()`.
import { HeddleError, optionChecker } from '@heddle/types';
import type { InferenceSession as Ort, Tensor } from 'onnxruntime-common';
import { invalid, quote } from '../errors.js';
import type { OutputPort } from '../graph/graph.js';
import { optionsOf } from './arguments.js';
import { refuseAdapters } from './lora-adapter.js';
import { isRecord, isTensor, listNames } from './tensors.js';

/** onnxruntime's run options. Those that have no meaning here are accepted. */
export interface ExtendedRunOptions extends Ort.RunOptions {
  /** Stops the run, which then rejects with `ABORTED`. */
  signal?: AbortSignal;
}

const checkRunOptionNames = optionChecker<ExtendedRunOptions>('InferenceSession.run', {
  activeLoraAdapters: true,
  extra: true,
  logSeverityLevel: true,
  logVerbosityLevel: true,
  signal: true,
  tag: true,
  terminate: true,
});

/** An output that a run is to return, and the caller's tensor for it, if there is one. */
export type Fetch = readonly [OutputPort, Tensor | null];

/** Reads `(options?)` and `(fetches, options?)`, where fetches are names, or an object keyed by them. */
export function readRunArguments(
  outputs: readonly OutputPort[],
  first: unknown,
  second: unknown,
): [Fetch[], ExtendedRunOptions] {
  const outputNamed = (name: string): OutputPort =>
    outputs.find((output) => output.name === name) ??
    invalid(`The model has no output ${quote(name)}. Its outputs are ${listNames(outputs)}.`);

  let fetches: Fetch[] = [];
  if (Array.isArray(first)) {
    if (first.length === 0) invalid('The fetches are empty. Name an output, or leave them out to get all.');
    // Results come in the model's order, whatever the order of the names, for callers that use `Object.values`.
    const named = new Set(first.map(outputNamed));
    fetches = outputs.filter((output) => named.has(output)).map((output) => [output, null]);
  } else if (isRecord(first)) {
    if (isTensor(first)) invalid('The fetches must be an array of names or an object, not a Tensor.');
    for (const output of outputs) {
      const holder = first[output.name];
      if (holder === null || isTensor(holder)) fetches.push([output, holder]);
    }
  }
  const options: ExtendedRunOptions = optionsOf(fetches.length > 0 ? second : (first ?? second));
  checkRunOptionNames(options);
  if (options.signal && typeof options.signal.aborted !== 'boolean') invalid('signal must be an AbortSignal.');
  if (options.activeLoraAdapters?.length) refuseAdapters();
  if (options.terminate) throw new HeddleError('ABORTED', 'The run was stopped by its terminate option.');
  return [fetches.length > 0 ? fetches : outputs.map((output) => [output, null]), options];
}
