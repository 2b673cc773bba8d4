// A module for `isolate()`. Engines are imported on demand, so that a process holds only the one that it times.
import type { TensorData } from '@heddle/types';
import { engineModule, type Facts, type Setup } from '../../engines/engine.js';
import type { Prepared } from '../../harness/isolated.js';
import { type Floats, transposed } from '../../harness/layout.js';
import { type KernelCase, operandsOf, type Footprint } from './case.js';
import { caseNamed } from './cases.js';

export interface KernelSetup {
  /** The case's name. */
  readonly name: string;
  readonly engine: 'heddle' | 'onnxruntime-node' | 'onnxruntime-web' | 'xnnpack' | 'baseline';
  readonly target: string;
  readonly threads: number;
}

export interface KernelFacts {
  /** In Heddle's layout. A pass over memory has none. */
  readonly outputs?: readonly TensorData[];
  readonly footprint?: Footprint;
}

type Ready = Prepared<KernelFacts>;

async function heddle(entry: KernelCase, { target, threads }: KernelSetup, useSlinky?: boolean): Promise<Ready> {
  const { constant, fuse, tensor } = await import('@heddle/xnn-fusion');
  const options = { target, threads, useSlinky };
  const fused = fuse(entry.build, options);
  if (fused.target.name !== target || fused.threads !== threads) {
    throw new Error(`Heddle took ${fused.target.name} with ${fused.threads} thread(s), not ${target} with ${threads}.`);
  }
  const inputs = operandsOf(entry).map(({ data, shape }, i) =>
    entry.operands[i].constant ? constant(data, shape) : tensor(data, shape),
  );
  const outputs = [fused.runSync(inputs)].flat().map((result) => {
    using held = result;
    return { dtype: held.dtype, shape: held.shape, data: held.read() } as TensorData;
  });
  const { kernels, weightBytes, scratchBytes } = fused.explain(inputs);
  return {
    facts: { outputs, footprint: { kernels: kernels.length, weightBytes, scratchBytes } },
    work() {
      const results = fused.runSync(inputs);
      if ('dispose' in results) results.dispose();
      else for (const result of results) result.dispose();
    },
  };
}

async function onnxruntime(
  entry: KernelCase,
  engine: 'onnxruntime-node' | 'onnxruntime-web',
  setup: KernelSetup,
): Promise<Ready> {
  const { writeModel } = await import('./onnx-model.js');
  const { prepare } = (await import(engineModule(engine).href)) as { prepare(setup: Setup): Promise<Prepared<Facts>> };
  const inputs = new Map<string, Floats>();
  const weights = new Map<string, Floats>();
  operandsOf(entry).forEach((operand, i) => {
    const { constant, onnxOrder } = entry.operands[i];
    (constant ? weights : inputs).set(`x${i}`, onnxOrder ? transposed(operand, onnxOrder) : operand);
  });
  const outputs = entry.onnx.flatMap((node) => node.outputs).filter((name) => /^y\d$/.test(name));
  const model = writeModel({ nodes: entry.onnx, inputs, weights, outputs });
  const { facts, work } = await prepare({ ...setup, model, inputs: [...inputs.values()] });

  // Results are laid out as the first operand is.
  const order = entry.operands[0].onnxOrder;
  const back = order?.map((_, axis) => order.indexOf(axis));
  return { facts: { outputs: facts.outputs.map((y) => (back ? transposed(y as Floats, back) : y)) }, work };
}

async function xnnpack(entry: KernelCase, { threads }: KernelSetup): Promise<Ready> {
  if (!entry.xnnpack) throw new Error(`XNNPACK has no operator for ${entry.name}.`);
  const xnn = await import('../../xnnpack/operators.js');
  const instance = new xnn.Instance(entry.xnnpack(xnn, ...operandsOf(entry)), threads);
  instance.run();
  return { facts: { outputs: [instance.output] }, work: () => instance.run() };
}

function baseline(entry: KernelCase, setup: KernelSetup): Ready | Promise<Ready> {
  if (!entry.baseline) throw new Error(`${entry.name} has no baseline.`);
  if (entry.baseline.kind === 'unfused') return heddle(entry, setup, false);
  // The buffers are filled, because the system maps all untouched pages to one page of zeros, which would stay in the
  // cache.
  const source = Buffer.alloc(entry.baseline.bytes, 1);
  // Searching for a byte that is absent makes libc's memchr read the whole buffer.
  if (entry.baseline.kind === 'read') return { facts: {}, work: () => source.indexOf(0) };
  const copy = Buffer.alloc(source.length);
  return { facts: {}, work: () => copy.set(source) };
}

export async function prepare(setup: KernelSetup): Promise<Ready> {
  const entry = caseNamed(setup.name);
  switch (setup.engine) {
    case 'heddle':
      return heddle(entry, setup, entry.baseline?.kind === 'unfused' ? true : undefined);
    case 'xnnpack':
      return xnnpack(entry, setup);
    case 'baseline':
      return baseline(entry, setup);
    default:
      return onnxruntime(entry, setup.engine, setup);
  }
}
