import { cpSync, mkdtempSync, readdirSync, readlinkSync, rmSync, truncateSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { InferenceSession, Tensor } from '@heddle/onnx';
import { describe, expect, onTestFinished, test } from 'vitest';

const data = process.env.HEDDLE_TEST_DATA;
if (!data) console.warn('Skipping the tests of weight files: set HEDDLE_TEST_DATA to run them.');

async function open() {
  const folder = mkdtempSync(path.join(tmpdir(), 'heddle-weights-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  cpSync(path.join(data, 'models/mobilenet-v2'), folder, { recursive: true });
  const session = await InferenceSession.create(path.join(folder, 'model.onnx'));
  const feeds = {
    [session.inputNames[0]]: new Tensor('float32', new Float32Array(3 * 224 * 224).fill(0.5), [1, 3, 224, 224]),
  };
  const run = async () => (await session.run(feeds))[session.outputNames[0]].data;
  return { session, run, weights: path.join(folder, 'weights.bin') };
}

describe.runIf(data)('a weights file, which is read by the first run,', () => {
  test('may be deleted once the session exists', async () => {
    const [kept, deleted] = [await open(), await open()];
    rmSync(deleted.weights);
    expect(await deleted.run()).toEqual(await kept.run());
  });

  test('is refused if it was changed in place', async () => {
    const { run, weights } = await open();
    truncateSync(weights, 1000);
    await expect(run()).rejects.toMatchObject({
      code: 'FAILED_PRECONDITION',
      message: expect.stringMatching(/weights\.bin: it has changed/),
    });
  });

  test.runIf(process.platform === 'linux')('is closed by release()', async () => {
    const { session, weights } = await open();
    const isOpen = () => readdirSync('/proc/self/fd').some((fd) => linkOf(`/proc/self/fd/${fd}`) === weights);
    expect(isOpen()).toBe(true);
    await session.release();
    expect(isOpen()).toBe(false);
  });
});

function linkOf(file) {
  try {
    return readlinkSync(file);
  } catch {
    return undefined; // The listing's own descriptor is gone by now.
  }
}
