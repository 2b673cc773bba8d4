import { defineConfig } from 'vite';

export default defineConfig({
  base: './',
  // A missing file is answered with 404 and not with the page, which transformers.js would try to read as JSON.
  appType: 'mpa',
  resolve: { alias: [{ find: /^onnxruntime-web(\/.*)?$/, replacement: '@heddle/onnx' }] },
  // transformers.js and Heddle together are about 1 MB before compression.
  build: { chunkSizeWarningLimit: 1500 },
});
