// A kernel that no library has: a soft-clipped z-score of each row. It is written from primitives, and becomes one kernel.
import { fuse, tensor } from '@heddle/xnn-fusion';

const [ROWS, COLUMNS, LIMIT] = [2048, 512, 3];

const softScore = fuse(
  (g, x) => {
    const centred = g.sub(x, g.reduceMean(x, -1, { keepDims: true }));
    const variance = g.reduceMean(g.square(centred), -1, { keepDims: true });
    const score = g.mul(centred, g.rsqrt(g.add(variance, 1e-6)));
    return g.mul(g.tanh(g.div(score, LIMIT)), LIMIT);
  },
  { name: 'softScore' },
);

function inJavaScript(data) {
  const result = new Float32Array(data.length);
  for (let start = 0; start < data.length; start += COLUMNS) {
    let [mean, variance] = [0, 0];
    for (let i = start; i < start + COLUMNS; i++) mean += data[i] / COLUMNS;
    for (let i = start; i < start + COLUMNS; i++) variance += (data[i] - mean) ** 2 / COLUMNS;
    const scale = 1 / Math.sqrt(variance + 1e-6) / LIMIT;
    for (let i = start; i < start + COLUMNS; i++) result[i] = Math.tanh((data[i] - mean) * scale) * LIMIT;
  }
  return result;
}

function medianMs(work) {
  const times = Array.from({ length: 9 }, () => {
    const start = performance.now();
    work();
    return performance.now() - start;
  });
  return times.sort((a, b) => a - b)[4].toFixed(2);
}

const data = Float32Array.from({ length: ROWS * COLUMNS }, (_, i) => Math.sin(i) * (i % 97));
const x = tensor(data, [ROWS, COLUMNS]);
console.log(String(softScore.explain([x])));

const y = await softScore.run([x]);
const expected = inJavaScript(data);
const error = y.read().reduce((most, value, i) => Math.max(most, Math.abs(value - expected[i])), 0);
console.log(`Largest difference from JavaScript: ${error.toExponential(1)}`);
console.log(`Fused: ${medianMs(() => softScore.runSync([x]).dispose())} ms`);
console.log(`JavaScript: ${medianMs(() => inJavaScript(data))} ms`);

for (const each of [x, y, softScore]) each.dispose();
