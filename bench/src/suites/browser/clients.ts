// transformers.js for a page, bundled once with each engine in the place of onnxruntime-web.
import { createRequire } from 'node:module';
import path from 'node:path';
import { build } from 'esbuild';
import type { Site } from '../../harness/web.js';

/**
 * The peer is onnxruntime-web's build without WebGPU. It is half the size of the one that transformers.js imports, and
 * no slower.
 */
const PACKAGES = { heddle: '@heddle/onnx', 'onnxruntime-web': 'onnxruntime-web/wasm' };

export type WebEngine = keyof typeof PACKAGES;

/** Left alone, transformers.js would fetch models from a hub, and onnxruntime-web's binary from a CDN. */
const clientOf = (engine: string): string => `
  import * as ort from '${engine}';
  import * as transformers from '@huggingface/transformers';
  const local = { localModelPath: '/hub/', allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false };
  Object.assign(transformers.env, local);
  if (ort.env.versions.web) ort.env.wasm.wasmPaths = '/ort/';
  export { ort, transformers };
`;

const require = createRequire(import.meta.url);

async function bundle(engine: string, project: string): Promise<Uint8Array> {
  const { outputFiles } = await build({
    stdin: { contents: clientOf(engine), resolveDir: project },
    absWorkingDir: project,
    nodePaths: require.resolve.paths('@huggingface/transformers') ?? [],
    alias: { 'onnxruntime-web/webgpu': engine },
    bundle: true,
    format: 'esm',
    minify: true,
    write: false,
  });
  return outputFiles[0].contents;
}

/**
 * A site whose `/ENGINE.js` exports `ort` and `transformers`, which loads the models in the folder `hub`.
 * @param project A folder whose packages take the place of the workspace's.
 */
export async function clientSite(hub: string, project = import.meta.dirname): Promise<Site> {
  const files: Record<string, Uint8Array> = {};
  for (const [name, engine] of Object.entries(PACKAGES)) files[`/${name}.js`] = await bundle(engine, project);
  return { files, folders: { hub, ort: path.dirname(require.resolve('onnxruntime-web')) } };
}
