import type { TensorData } from '@heddle/types';
import { availableTargets, constant, fuse, measureFmaPeak, tensor } from '@heddle/xnn-fusion';
import { checkResult } from '../harness/check.js';
import { chooseTargets } from '../harness/machine.js';
import { randomFloats } from '../harness/random.js';
import type { Suite } from '../harness/suite.js';
import { showMs, showShare, showThreads, startTable } from '../harness/table.js';
import { alternate, type Contender, repeating } from '../harness/timing.js';
import type { Options } from '../options.js';

/** Each is M x N x K: x is M by K, and W is K by N. */
const cases = ['128x1536x384'];

function expectedLayer(x: Float32Array, w: Float32Array, b: Float32Array, [m, n, k]: number[]): TensorData {
  const data = new Float32Array(m * n);
  for (let row = 0; row < m; row++) {
    const sums = Float64Array.from(b);
    for (let i = 0; i < k; i++)
      for (let column = 0; column < n; column++) sums[column] += x[row * k + i] * w[i * n + column];
    data.set(
      sums.map((sum) => Math.max(sum, 0)),
      row * n,
    );
  }
  return { dtype: 'f32', shape: [m, n], data };
}

async function measure(name: string, target: string, threads: number, options: Options): Promise<string[]> {
  const [m, n, k] = name.split('x').map(Number);
  const [xs, ws, bs] = [m * k, k * n, n].map((length, i) => randomFloats(length, i + 1));
  using layer = fuse((g, x, w, b) => g.relu(g.add(g.dot(x, w), b)), { target, threads });
  using x = tensor(xs, [m, k]);
  using w = constant(ws, [k, n]);
  using b = constant(bs, [n]);
  if (layer.target.name !== target || layer.threads !== threads) {
    throw new Error(
      `The layer took ${layer.target.name} with ${showThreads(layer.threads)}, not ${target} with ${threads}.`,
    );
  }
  using y = layer.runSync([x, w, b]);
  checkResult('The layer', { dtype: y.dtype, shape: y.shape, data: y.read() }, expectedLayer(xs, ws, bs, [m, n, k]));

  // The CPU's peak is measured alternately with the layer, and is given as the time that the layer would need at that
  // rate.
  const megaflops = (2 * m * n * k) / 1e6;
  const atPeak: Contender = { turn: async () => megaflops / (measureFmaPeak(target) * threads) };
  const [ms, peakMs] = await alternate([repeating(() => layer.runSync([x, w, b]).dispose()), atPeak], options);
  return [showMs(ms), (megaflops / ms).toFixed(1), (megaflops / peakMs).toFixed(1), showShare(peakMs / ms)];
}

export const layer: Suite = {
  name: 'layer',
  description: "relu(x·W + b) through fuse(), against the CPU's FMA peak",
  cases,
  async run(names, options) {
    console.log();
    const print = startTable(['Case', 'ms', 'GFLOP/s', 'FMA peak', 'Share of peak'], 32);
    for (const name of names) {
      for (const target of chooseTargets(options.targets, availableTargets())) {
        for (const threads of options.threads.length > 0 ? options.threads : [1]) {
          print(`${name}, ${target}, ${showThreads(threads)}`, ...(await measure(name, target, threads, options)));
        }
      }
    }
    return true;
  },
};
