// A short run of the built packages on other platforms: `node scripts/foreign/check.mjs arm64 windows`.
// The model's result there must agree with that on this machine.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { arm64Node, root, runOnWindows } from './platforms.mjs';

const program = join(root, 'scripts/foreign/program.mjs');
const timeout = 600_000;

function runWith(node, ...args) {
  const { status, stdout, stderr, error } = spawnSync(node, [program, ...args], { encoding: 'utf8', timeout });
  if (error) throw error;
  return { status, output: stderr + stdout };
}

const platforms = {
  arm64: () => runWith(arm64Node('max'), 'linux', 'arm64'),
  'old-arm64': () => runWith(arm64Node('cortex-a72'), 'linux', 'arm64'),
  windows: () => runOnWindows(program, ['win32', 'x64'], timeout),
};

function resultOf({ status, output }) {
  assert.equal(status, 0, output);
  return JSON.parse(output.trim().split('\n').at(-1));
}

const names = process.argv.slice(2);
if (names.length === 0 || !names.every((name) => name in platforms)) {
  console.error(`Name some of these platforms: ${Object.keys(platforms).join(', ')}.`);
  process.exit(2);
}
const expected = resultOf(runWith(process.execPath, process.platform, process.arch));
for (const name of names) {
  const actual = resultOf(platforms[name]());
  const agrees = expected.every((value, i) => Math.abs(value - actual[i]) < 1e-4);
  assert.ok(agrees, `The model gave ${actual} on ${name}, and ${expected} here.`);
  console.log(`${name} passed its short run.`);
}
