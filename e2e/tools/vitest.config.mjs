// The slow tests, which drive other makers' tools. `.ci/run` runs them, and `npm test` does not.
import { defineConfig } from 'vitest/config';
import quick from '../vitest.config.mjs';

// They spend much of their time waiting for installs, so three files at once keep two cores busy.
const settings = { include: ['tools/**/*.test.ts'], maxWorkers: 3, testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({ ...quick, test: { ...quick.test, ...settings } });
