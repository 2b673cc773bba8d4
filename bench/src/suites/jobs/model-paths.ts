import { existsSync } from 'node:fs';
import path from 'node:path';
import type { Transformers } from './job.js';

/**
 * Keeps transformers.js from streaming a model's files into memory, as the README of `@heddle/onnx` advises. It starts
 * that stream for each file that it finds by itself, but not for a path that a cache gives it.
 */
export function answerWithPaths({ env }: Transformers): void {
  env.useCustomCache = true;
  env.customCache = {
    match(key: string) {
      const name = key.replace(env.remoteHost, '').replace('/resolve/main', '');
      const file = path.resolve(env.localModelPath, name);
      return Promise.resolve(/\.onnx(_data.*)?$/.test(file) && existsSync(file) ? file : undefined);
    },
    put: () => Promise.resolve(),
  };
}
