import type { TensorData } from '@heddle/types';
import type { Segment } from '../graph/partition.js';
import { copyOf } from '../tensor-data.js';
import { pick, type Runner, type Values, valuesEqual } from './runner.js';

/**
 * Runs a segment that reads only weights and settings, which are small integer inputs such as a sample rate. Its
 * results are kept, and it runs again only when a setting changes.
 */
export class Prelude {
  readonly #segment: Segment;
  readonly #runner: Runner;
  #latest: { readonly inputs: readonly TensorData[]; readonly outputs: readonly TensorData[] } | undefined;

  constructor(segment: Segment, runner: Runner) {
    this.#segment = segment;
    this.#runner = runner;
  }

  runSync(values: Values): void {
    const { inputs, outputs } = this.#segment;
    if (this.#latest && valuesEqual(values, inputs, this.#latest.inputs)) {
      for (let i = 0; i < outputs.length; i++) values.set(outputs[i], this.#latest.outputs[i]);
    } else {
      this.#runner.runSync(values);
      this.#latest = { inputs: pick(values, inputs).map(copyOf), outputs: pick(values, outputs) };
    }
  }

  dispose(): void {
    this.#runner.dispose();
    this.#latest = undefined;
  }
}
