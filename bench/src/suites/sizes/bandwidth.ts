// Measures memory bandwidth. A decoder reads all its weights for each token, so that bandwidth is the limit of its
// speed.
import { Tensor } from '@heddle/onnx';
import { describeModel, explainModel } from '@heddle/onnx/tools';
import { fuse, tensor } from '@heddle/xnn-fusion';
import { median } from '../../harness/statistics.js';

// The matrix that is read has 2^27 elements, which is far more than a CPU's caches hold.
const ROWS = 2 ** 14;
const COLUMNS = 2 ** 13;
const PASSES = 9;

/** The bytes that some threads read from memory in a millisecond, in a kernel that does nothing else. */
export function measureBandwidth(threads: number | undefined): number {
  using x = tensor(new Float32Array(ROWS * COLUMNS).fill(1), [ROWS, COLUMNS]);
  using sum = fuse((g, x) => g.reduceSum(x, [1]), { threads });
  const times = Array.from({ length: PASSES }, () => {
    const start = performance.now();
    sum.runSync([x]).dispose();
    return performance.now() - start;
  });
  return (4 * ROWS * COLUMNS) / median(times);
}

/** The bytes that a decoder's products read for one token. */
export async function streamedBytes(file: string): Promise<number> {
  const { inputs } = await describeModel(file);
  const feedFor = ({ type, shape = [] }: (typeof inputs)[number]): Tensor =>
    type === 'int64'
      ? new Tensor('int64', [1n], [1, 1])
      : new Tensor('float32', [], [1, Number(shape[1]), 0, Number(shape[3])]);
  const parts = await explainModel(file, Object.fromEntries(inputs.map((input) => [input.name, feedFor(input)])));
  const products = parts
    .flatMap((part) => (part.kind === 'compiled' ? part.kernels : []))
    .filter(({ name }) => name.startsWith('dot'));
  return products.reduce((sum, { bytes }) => sum + bytes, 0);
}
