// Runs a package's tests on arm64 under qemu: `node scripts/foreign/test-arm64.mjs max packages/xnn-fusion accuracy`.
// The CPU `max` has every extension, and `cortex-a72` has neither dot products nor `ldadd`. `TEST_NAME` picks tests.
import { join } from 'node:path';
import { startVitest } from 'vitest/node';
import { arm64Node, root } from './platforms.mjs';

const [cpu, folder, ...filters] = process.argv.slice(2);
if (!folder) {
  console.error('Name a CPU of qemu and a package, as in `max packages/xnn-fusion`, and then any test files.');
  process.exit(2);
}
// Vitest itself stays on this CPU, and starts the processes that run the tests from this path.
process.execPath = arm64Node(cpu);
const timeout = 3_600_000;
await startVitest('test', filters, {
  run: true,
  config: join(root, 'vitest.config.mjs'),
  root: join(root, folder),
  testNamePattern: process.env.TEST_NAME,
  testTimeout: timeout,
  hookTimeout: timeout,
});
