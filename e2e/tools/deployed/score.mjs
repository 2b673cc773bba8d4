import { InferenceSession, Tensor } from '@heddle/onnx';
import { getThreadPool, setup } from '@heddle/tasking';

/** Runs the model until the pool's workers have had their part in it. */
export async function score() {
  await setup();
  const session = await InferenceSession.create('mnist.onnx');
  const picture = new Tensor('float32', new Float32Array(4096 * 784), [4096, 1, 28, 28]);
  const before = getThreadPool().stats().completed;
  let scores;
  while (getThreadPool().stats().completed < before + 8) ({ scores } = await session.run({ picture }));
  return { target: session.target.name, score: scores.data.at(-1) };
}
