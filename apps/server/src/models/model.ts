// One version of a model, loaded.
import { InferenceSession, Tensor } from '@heddle/onnx';
import { defaultPoolSize } from '@heddle/tasking';
import { fail, invalid, quote } from '../errors.js';
import { batchRequests, queueSeconds, runSeconds, serverDomain } from '../metrics.js';
import type { ModelSource } from '../options.js';
import { datatypeOf, datatypes, type NamedTensor, type Port, type Signature, storedAs } from '../protocol/tensors.js';
import { Queue, type Run } from './queue.js';

/** `undefined` for what the protocol cannot carry: sequences, maps and a few element types. */
function portOf(metadata: InferenceSession.ValueMetadata): Port | undefined {
  const datatype = metadata.isTensor ? datatypeOf(metadata.type) : undefined;
  if (!metadata.isTensor || !datatype) return undefined;
  return { name: metadata.name, datatype, shape: metadata.shape.map((size) => (typeof size === 'number' ? size : -1)) };
}

function signatureOf(session: InferenceSession, { name, batching }: ModelSource): Signature {
  const uncarried = (kind: string, port: string): string =>
    `the ${kind} ${quote(port)} is not a tensor that the Open Inference Protocol can carry`;
  const inputs = session.inputMetadata.map(
    (input) => portOf(input) ?? fail('UNIMPLEMENTED', `${uncarried('input', input.name)}.`),
  );
  const outputs = session.outputMetadata.flatMap((output) => {
    const port = portOf(output);
    const message = `In the model ${quote(name)}, ${uncarried('output', output.name)}, and is left out.`;
    if (!port) process.emitWarning(message, { code: 'HEDDLE_OUTPUT_LEFT_OUT' });
    return port ?? [];
  });
  if (outputs.length === 0) fail('UNIMPLEMENTED', 'it has no output that the Open Inference Protocol can carry.');
  if (batching) {
    // An output's shape is often undeclared. Each batch checks its own.
    const fixed = [...inputs, ...outputs.filter(({ shape }) => shape.length > 0)].find(({ shape }) => shape[0] !== -1);
    if (fixed) invalid(`it cannot be batched, because the first size of ${quote(fixed.name)} does not vary.`);
    if (inputs.length === 0) invalid('it cannot be batched, because it has no input.');
  }
  return { inputs, outputs };
}

function fromTensor(name: string, { type, dims, data }: Tensor): NamedTensor {
  const datatype = datatypeOf(type) ?? fail('INTERNAL', `The output ${quote(name)} has the type ${type}.`);
  // Where Node.js has Float16Array, FP16 comes as one.
  return { name, datatype, shape: dims, data: storedAs(datatype, data) };
}

export class Model {
  readonly name: string;
  readonly version: string;
  readonly signature: Signature;
  readonly queue: Queue;
  readonly #session: InferenceSession;

  static async load(source: ModelSource, options: InferenceSession.SessionOptions): Promise<Model> {
    const session = await InferenceSession.create(source.path, options);
    try {
      return new Model(source, session);
    } catch (error) {
      await session.release();
      throw error;
    }
  }

  private constructor(source: ModelSource, session: InferenceSession) {
    this.name = source.name;
    this.version = String(source.version ?? 1);
    this.signature = signatureOf(session, source);
    this.#session = session;
    const run = serverDomain.wrap(
      'run',
      (work: Run) => this.#run(work),
      ({ causeId, waitsMs }) => ({ label: this.name, causeId, attributes: [waitsMs.length] }),
    );
    this.queue = new Queue(run, defaultPoolSize(), source.batching);
  }

  async #run({ inputs, outputs, signal, waitsMs }: Run): Promise<NamedTensor[]> {
    signal.throwIfAborted();
    const start = performance.now();
    // Under Jest, the arrays that come from the pool are of another realm, which `Tensor` refuses.
    const feeds = inputs.map(({ name, datatype, shape, data }) => [
      name,
      new Tensor(datatypes[datatype].onnx, storedAs(datatype, data) as Tensor['data'], shape),
    ]);
    const results = await this.#session.run(Object.fromEntries(feeds), outputs, { signal });
    runSeconds.labels(this.name, this.version).observe((performance.now() - start) / 1000);
    batchRequests.labels(this.name, this.version).observe(waitsMs.length);
    for (const waitMs of waitsMs) queueSeconds.labels(this.name, this.version).observe(waitMs / 1000);
    return outputs.map((name) => fromTensor(name, results[name]));
  }

  release(): Promise<void> {
    return this.#session.release();
  }
}
