// The slow tests, which drive other makers' tools. `.ci/run` runs them, and `npm test` does not.
import { defineConfig } from 'vitest/config';
import quick from '../vitest.config.mjs';

export default defineConfig({ ...quick, test: { ...quick.test, include: ['tools/**/*.test.ts'] } });
