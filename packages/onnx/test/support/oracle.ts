import ort from 'onnxruntime-node';

// On x86 without VNNI, onnxruntime's default 8-bit products saturate at 16 bits, which ONNX's definition does not.
const extra = { session: { x64quantprecision: '1' } };

/** What onnxruntime-node gives for each set of feeds. */
export async function runOracle(model, ...feedSets) {
  const session = await ort.InferenceSession.create(model, { intraOpNumThreads: 1, logSeverityLevel: 4, extra });
  try {
    const results = [];
    for (const feeds of feedSets) results.push(await session.run(feeds));
    return results;
  } finally {
    await session.release();
  }
}
