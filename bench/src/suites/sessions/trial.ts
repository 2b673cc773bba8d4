// Feeds a BERT-like model ever new shapes, in a new process: node trial.js ENGINE MODEL THREADS KIND. KIND is `lengths`
// or `shapes`. It prints a `Trial` as JSON.
import { createRequire } from 'node:module';
import type * as Onnx from '@heddle/onnx';

export interface Trial {
  /** The start of the first output of each run, to compare the engines by. */
  readonly samples: number[];
  /** For `lengths`: one pass over the lengths 1 to 128. */
  readonly passMs?: number;
  /** For `shapes`: resident memory after each fifth of 5,000 different shapes. */
  readonly residentMiB?: number[];
}

const [engine, model, threads, kind] = process.argv.slice(2);

const { InferenceSession, Tensor } = createRequire(import.meta.url)(engine) as typeof Onnx;
const session = await InferenceSession.create(model, { intraOpNumThreads: Number(threads) });

const samples: number[] = [];
async function run(batch: number, length: number): Promise<void> {
  const feeds = session.inputNames.map((name, input) => {
    const element = (i: number): bigint => BigInt([1000 + ((i * 7919) % 29000), 1, 0][input]);
    return [
      name,
      new Tensor(
        'int64',
        BigInt64Array.from({ length: batch * length }, (_, i) => element(i)),
        [batch, length],
      ),
    ];
  });
  const outputs = await session.run(Object.fromEntries(feeds));
  if (kind !== 'shapes') samples.push(...(outputs[session.outputNames[0]].data as Float32Array).subarray(0, 32));
}

// The pass starts from a length that it does not include, so that every shape in it is new.
await run(1, kind === 'lengths' ? 129 : 128);
let trial: Trial = { samples };

if (kind === 'lengths') {
  const start = performance.now();
  for (let length = 1; length <= 128; length++) await run(1, length);
  trial = { ...trial, passMs: performance.now() - start };
} else if (kind === 'shapes') {
  // The 5,000 smallest shapes, in an order that spreads the large ones evenly.
  const shapes = Array.from({ length: 512 * 512 }, (_, i) => [1 + (i >> 9), 1 + (i & 511)]).sort(
    (a, b) => a[0] * a[1] - b[0] * b[1],
  );
  const residentMiB = [];
  for (let i = 1; i <= 5000; i++) {
    const [batch, length] = shapes[(i * 3089) % 5000];
    await run(batch, length);
    if (i % 1000 === 0) residentMiB.push(process.memoryUsage.rss() / 2 ** 20);
  }
  trial = { ...trial, residentMiB };
}
console.log(JSON.stringify(trial));
