import { InferenceSession } from '@heddle/onnx';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { f32 } from './support/tensors.js';
import { model, node } from './support/writer.js';

const x = f32([-1]);
const bytes = model({ nodes: [node('Abs', ['x'], ['y'])], inputs: { x }, outputs: { y: x } });

/** The warnings of two sessions that each run with and without fetches. */
async function warningsOf(sessionOptions, runOptions) {
  const warnings = [];
  const listener = ({ code, message }) => warnings.push(`${code} ${message}`);
  process.on('warning', listener);
  for (let i = 0; i < 2; i++) {
    await using session = await InferenceSession.create(bytes, sessionOptions);
    await session.run({ x }, runOptions);
    await session.run({ x }, { y: null }, runOptions);
  }
  await setImmediate();
  process.off('warning', listener);
  return warnings;
}

test('an unknown option of a session or a run warns once, by name', async () => {
  expect(await warningsOf({ intraOpThreads: 1 }, { singal: 1 })).toEqual([
    expect.stringMatching(/^HEDDLE_UNKNOWN_OPTION InferenceSession has no option "intraOpThreads"/),
    expect.stringMatching(/^HEDDLE_UNKNOWN_OPTION InferenceSession.run has no option "singal"/),
  ]);
});

test("onnxruntime's options are accepted in silence, also those that have no effect", async () => {
  const logging = { logSeverityLevel: 3, logVerbosityLevel: 0, extra: { session: {} } };
  const options = {
    ...logging,
    executionProviders: [{ name: 'cpu', useArena: true }],
    externalData: [],
    freeDimensionOverrides: {},
    preferredOutputLocation: 'cpu',
    graphOptimizationLevel: 'all',
    interOpNumThreads: 1,
    enableCpuMemArena: true,
    enableMemPattern: true,
    executionMode: 'sequential',
    enableProfiling: false,
    logId: 'test',
  };
  expect(await warningsOf(options, { ...logging, tag: 'test', terminate: false })).toEqual([]);
});
