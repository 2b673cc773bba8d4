// Checks the built packages on other versions of Node.js: `node scripts/smoke.mjs 22 24`. Each version comes from the
// npm package `node`, loads every package both ways, and reads the sample picture on two threads on both targets.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const { bundleDependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const libraries = bundleDependencies.filter((name) => name !== '@heddle/cli');
const output = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: 'pipe', timeout: 180_000 });

function installNode(major, folder) {
  // The package fetches its binary in an install script.
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, allowScripts: { node: true } }));
  output(folder, 'npm', 'install', '--ignore-scripts=false', '--no-audit', '--no-fund', `node@${major}`);
  return join(folder, 'node_modules/node/bin/node');
}

function check(major, folder) {
  const node = installNode(major, folder);
  const version = output(folder, node, '--version').trim();
  assert.ok(version.startsWith(`v${major}.`), `Asked for Node.js ${major}, and got ${version}.`);
  for (const name of libraries) {
    output(root, node, '--input-type=module', '-e', `import '${name}'`);
    output(root, node, '--input-type=commonjs', '-e', `require('${name}')`);
  }
  for (const target of [[], ['--target', 'wasm']]) {
    const printed = output(folder, node, join(root, 'bin/heddle.js'), 'ocr', '--threads', '2', ...target);
    assert.match(printed, /Heddle weaves every thread/);
  }
  console.log(`Node.js ${version} passed the smoke test.`);
}

const majors = process.argv.slice(2);
if (majors.length === 0 || !majors.every((major) => /^\d+$/.test(major))) {
  console.error('Name the major versions of Node.js to check, as in `node scripts/smoke.mjs 22 24`.');
  process.exit(2);
}
for (const major of majors) {
  const folder = mkdtempSync(join(tmpdir(), 'heddle-smoke-'));
  try {
    check(major, folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
