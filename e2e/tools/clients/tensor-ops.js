// Prints the results of the tensor functions that transformers.js runs as small ONNX graphs of its own.
import { interpolate_4d, matmul, rfft, slice, Tensor, topk } from '@huggingface/transformers';

function wave(...dims) {
  const length = dims.reduce((a, b) => a * b, 1);
  const data = Float32Array.from({ length }, (_, i) => Math.sin(i * i + length));
  return new Tensor('float32', data, dims);
}

const axis = (index) => new Tensor('int64', [BigInt(index)], []);

// Each graph is one session, which meets other ranks, sizes and axes in later calls.
const results = {};
for (const mode of ['nearest', 'bilinear', 'bicubic']) {
  results[`${mode}, larger`] = await interpolate_4d(wave(1, 3, 5, 4), { size: [9, 11], mode });
  results[`${mode}, smaller`] = await interpolate_4d(wave(2, 1, 12, 10), { size: [5, 3], mode });
}
results['matmul'] = await matmul(wave(3, 5), wave(5, 4));
results['matmul of batches'] = await matmul(wave(2, 3, 7), wave(7, 2));
[results['top 3'], results['top 3, indices']] = await topk(wave(2, 50), 3);
[results['top all'], results['top all, indices']] = await topk(wave(9));
results['slice'] = await slice(wave(4, 6), [1], [5], [1], [2]);
results['slice, backwards'] = await slice(wave(3, 4, 5), [2, -1], [0, -9], [0, 2], [-1, -2]);
results['rfft'] = await rfft(wave(2, 16), axis(1));
results['rfft, odd length'] = await rfft(wave(15, 3), axis(-2));

const plain = ([name, { type, dims, data }]) => [name, { type, dims, data: Array.from(data, Number) }];
console.log(JSON.stringify(Object.fromEntries(Object.entries(results).map(plain))));
