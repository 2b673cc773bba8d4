import { defineDomain } from '@heddle/hip-callbacks';
import { HeddleError, takeTurn, type TensorData } from '@heddle/types';
import { within } from '../errors.js';
import { type Dataflow, describeNode } from '../graph/nodes.js';
import type { HostStage } from '../graph/partition.js';
import type { BodyCall, Driver } from '../operators/operator.js';
import { copyOf } from '../tensor-data.js';
import { HeapValue } from './heap-value.js';
import { type Runner, Values } from './runner.js';

const domain = defineDomain('onnx-operators', ['interpreted']);

/** Wraps a body for a trial run, whose failure must not fail the model's run. */
const ignoringErrors = (body: Runner): Runner => ({
  run: (values, signal) => body.run(values, signal).catch(() => {}),
  runSync(values) {
    try {
      body.runSync(values);
    } catch {
      // The body's outputs stay undefined, which tells the operator that the trial failed.
    }
  },
  dispose() {},
});

/** Runs a node in JavaScript: one that computes its results there, or one that runs graphs of its own. */
export class HostRunner implements Runner {
  readonly label: string;
  readonly #stage: HostStage;
  readonly #bodies: readonly Runner[];

  constructor(stage: HostStage, compile: (flow: Dataflow) => Runner) {
    this.#stage = stage;
    this.label = describeNode(stage.node);
    this.#bodies = stage.bodies.map(compile);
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

  /** A node without bodies runs on the calling thread in `run` too, so it can always run at once. */
  runIfShort(values: Values): boolean {
    if (this.#bodies.length === 0) this.runSync(values);
    return this.#bodies.length === 0;
  }

  dispose(): void {
    for (const body of this.#bodies) body.dispose();
  }

  /** Does the node's own work, and yields each body that must run, with the values to run it on. */
  *#calls(values: Values): Generator<[Runner, Values], void> {
    const { node } = this.#stage;
    const inputs = node.inputs.map((name) => values.get(name));
    const { control } = node.form;
    const results = control
      ? yield* this.#follow(control.drive(inputs, node, this.#bodies.length), values)
      : this.#compute(inputs, values);
    node.outputs.forEach((name, i) => name && values.set(name, results[i]));
  }

  #compute(inputs: readonly (TensorData | undefined)[], { texts }: Values): TensorData[] {
    const { form, attributes, outputs } = this.#stage.node;
    using _ = domain.scope('interpreted', { label: this.label });
    // A `HeapValue`'s `data` is a getter on its prototype, which an operator would lose by spreading the object.
    const plain = inputs.map((x) => (x instanceof HeapValue ? { dtype: x.dtype, shape: x.shape, data: x.data } : x));
    return [form.compute?.(plain, attributes, outputs.length, texts) ?? []].flat();
  }

  /** Steps through a control-flow operator's driver: yields each body that it asks for, and sends it the outputs. */
  *#follow(drive: Driver, values: Values): Generator<[Runner, Values], TensorData[]> {
    let next = drive.next();
    while (!next.done) {
      const [index, given, isTrial]: BodyCall = next.value;
      const { inputs, outputs } = this.#stage.bodies[index];
      const scope = new Values(values);
      inputs.forEach(({ name }, i) => scope.set(name, given[i] ?? values.get(name)));
      yield [isTrial ? ignoringErrors(this.#bodies[index]) : this.#bodies[index], scope];
      next = drive.next(outputs.map(({ name }) => scope.get(name) as TensorData));
    }
    // Results are copied, since a body may return one of its inputs, or one value twice, and each must own its array.
    return next.value.map(copyOf);
  }
}
