import { defineDomain } from '@heddle/hip-callbacks';
import { HeddleError, takeTurn, type TensorData } from '@heddle/types';
import { within } from '../errors.js';
import type { Call, Drive } from '../operators/operator.js';
import type { Flow } from '../plan/origins.js';
import type { HostStep } from '../plan/segments.js';
import { describeStep } from '../plan/steps.js';
import { copyOf } from '../tensor-data.js';
import { HeapValue } from './heap-value.js';
import { type Runner, Values } from './stage.js';

const domain = defineDomain('onnx-operators', ['interpreted']);

const ignoringErrors = (body: Runner): Runner => ({
  run: (values, signal) => body.run(values, signal).catch(() => {}),
  runSync(values) {
    try {
      body.runSync(values);
    } catch {
      // The outputs stay missing, which is how the operator learns of it.
    }
  },
  dispose() {},
});

/** Runs a step in JavaScript: one that computes its results there, or one that runs graphs of its own. */
export class HostRunner implements Runner {
  readonly label: string;
  readonly #plan: HostStep;
  readonly #bodies: readonly Runner[];

  constructor(plan: HostStep, compile: (flow: Flow) => Runner) {
    this.#plan = plan;
    this.label = describeStep(plan.step);
    this.#bodies = plan.bodies.map(compile);
  }

  async run(values: Values, signal: AbortSignal | undefined): Promise<void> {
    const checkSignal = (): void => {
      if (signal?.aborted)
        throw new HeddleError('ABORTED', `The run was aborted in the ${this.label}.`, { cause: signal.reason });
    };
    try {
      checkSignal();
      const calls = this.#calls(values);
      for (let call = calls.next(); !call.done; call = calls.next()) {
        await call.value[0].run(call.value[1], signal);
        await takeTurn();
        checkSignal();
      }
    } catch (error) {
      checkSignal();
      throw within(this.label, error);
    }
  }

  runSync(values: Values): void {
    try {
      for (const [body, scope] of this.#calls(values)) body.runSync(scope);
    } catch (error) {
      throw within(this.label, error);
    }
  }

  /** A step without bodies runs on this thread either way. */
  runIfShort(values: Values): boolean {
    if (this.#bodies.length === 0) this.runSync(values);
    return this.#bodies.length === 0;
  }

  dispose(): void {
    for (const body of this.#bodies) body.dispose();
  }

  /** Does the step's own work, and yields each body that must run, with the values to run it on. */
  *#calls(values: Values): Generator<[Runner, Values], void> {
    const { step } = this.#plan;
    const inputs = step.inputs.map((name) => values.get(name));
    const { control } = step.form;
    const results = control
      ? yield* this.#follow(control.drive(inputs, step, this.#bodies.length), values)
      : this.#compute(inputs, values);
    step.outputs.forEach((name, i) => name && values.set(name, results[i]));
  }

  #compute(inputs: readonly (TensorData | undefined)[], { texts }: Values): TensorData[] {
    const { form, attributes, outputs } = this.#plan.step;
    using _ = domain.scope('interpreted', { label: this.label });
    // A value in the heap has its elements behind a getter, which a copy of its fields would lose.
    const plain = inputs.map((x) => (x instanceof HeapValue ? { dtype: x.dtype, shape: x.shape, data: x.data } : x));
    return [form.compute?.(plain, attributes, outputs.length, texts) ?? []].flat();
  }

  *#follow(drive: Drive, values: Values): Generator<[Runner, Values], TensorData[]> {
    let next = drive.next();
    while (!next.done) {
      const [index, given, isTrial]: Call = next.value;
      const { inputs, outputs } = this.#plan.bodies[index];
      const scope = new Values(values);
      inputs.forEach(({ name }, i) => scope.set(name, given[i] ?? values.get(name)));
      yield [isTrial ? ignoringErrors(this.#bodies[index]) : this.#bodies[index], scope];
      next = drive.next(outputs.map(({ name }) => scope.get(name) as TensorData));
    }
    // A graph may hand back one of its inputs, or one value twice.
    return next.value.map(copyOf);
  }
}
