// The process that `start.ts` times. Nothing that this file imports may load an engine, or that time would go uncounted.
import { createRequire } from 'node:module';
import type * as Onnx from '@heddle/onnx';
import { fromPlain } from './copy-tensor.js';
import type { StartReply, StartRequest } from './start.js';

async function timeStart({ entry, model, options, inputs, fetches }: StartRequest): Promise<StartReply> {
  const begin = performance.now();
  const { InferenceSession, Tensor } = createRequire(import.meta.url)(entry) as typeof Onnx;
  const session = await InferenceSession.create(model, options);
  const feeds = Object.fromEntries(inputs.map(([name, tensor]) => [name, fromPlain(Tensor, tensor)]));
  // An engine may put off copying a result until its data is read. An absent optional is null.
  for (const output of Object.values(await session.run(feeds, fetches))) void output?.data;
  return { ms: performance.now() - begin };
}

process.once('message', async (request: StartRequest) => {
  const reply = await timeStart(request).catch((error: Error) => ({ error: error.message }));
  process.send?.(reply, () => process.disconnect?.());
});
