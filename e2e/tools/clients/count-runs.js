// Loaded before a client. It counts the runs that onnxruntime-node, or what stands in for it, completes, and prints
// the count for each engine as the last line. Only Heddle's sessions have `runSync`.
import ort from 'onnxruntime-node';

const counts = {};
const { prototype } = ort.InferenceSession;
const { run } = prototype;
prototype.run = async function (...args) {
  const outputs = await run.apply(this, args);
  const engine = 'runSync' in this ? 'heddle' : 'onnxruntime-node';
  counts[engine] = (counts[engine] ?? 0) + 1;
  return outputs;
};
process.on('exit', () => console.log(JSON.stringify(counts)));
