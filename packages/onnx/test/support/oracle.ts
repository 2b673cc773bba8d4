import ort from 'onnxruntime-node';

/** What onnxruntime-node gives for each set of feeds. */
export async function runOracle(model, ...feedSets) {
  const session = await ort.InferenceSession.create(model, { intraOpNumThreads: 1, logSeverityLevel: 4 });
  try {
    const results = [];
    for (const feeds of feedSets) results.push(await session.run(feeds));
    return results;
  } finally {
    await session.release();
  }
}
