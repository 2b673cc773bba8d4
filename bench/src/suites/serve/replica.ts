// One server process, on either engine: node replica.js ENGINE MODEL. It sends its URL to its parent.
import { createRequire } from 'node:module';
import * as heddle from '@heddle/onnx';
import { serve } from '@heddle/server';
import { type Engine, EXACT_8_BIT_PRODUCTS, proveNativeLibrary } from '../../engines/engine.js';

const [engine, path] = process.argv.slice(2) as [Engine, string];
if (engine === 'onnxruntime-node') {
  const peer = createRequire(import.meta.url)(engine) as typeof heddle;
  Object.assign(heddle.InferenceSession, {
    create: (file: string) => peer.InferenceSession.create(file, { extra: EXACT_8_BIT_PRODUCTS }),
  });
}
const { url } = await serve({ models: [{ name: 'model', path }], port: 0 });
proveNativeLibrary(engine);
process.send?.(url);
process.on('disconnect', () => process.exit());
