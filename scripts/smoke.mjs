// Checks the built packages on other versions of Node.js, and on Bun and Deno: `node scripts/smoke.mjs 22 24 bun deno`.
// Each comes from npm, loads every package both ways, and reads the sample picture on two threads on both targets.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { availableTargets } from '@heddle/xnn-fusion';

const root = fileURLToPath(new URL('..', import.meta.url));
const others = new Map([
  ['bun', { name: 'bun', version: '1.5.0', flags: ['--no-install'] }],
  ['deno', { name: 'deno', version: '2.9.6', flags: ['run', '-A'] }],
]);
const runtimeFor = (word) => (/^\d+$/.test(word) ? { name: 'node', version: word, flags: [] } : others.get(word));

function check({ name, version, flags }, folder) {
  // Bun would upload crash reports, and Deno would look for a newer version.
  const env = { ...process.env, DO_NOT_TRACK: '1', DENO_NO_UPDATE_CHECK: '1', DENO_DIR: join(folder, 'deno') };
  const output = (command, ...args) =>
    execFileSync(command, args, { cwd: folder, env, encoding: 'utf8', stdio: 'pipe', timeout: 180_000 });
  // Each package puts its binary in place in an install script.
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, allowScripts: { [name]: true } }));
  output('npm', 'install', '--ignore-scripts=false', '--no-audit', '--no-fund', `${name}@${version}`);
  const binary = join(folder, 'node_modules/.bin', name);
  const [actual] = /\d[\d.]+/.exec(output(binary, '--version'));
  assert.ok(`${actual}.`.startsWith(`${version}.`), `Asked for ${name} ${version}, and got ${actual}.`);

  output(binary, ...flags, join(root, 'scripts/smoke-imports.mjs'));
  const ocr = (...args) => output(binary, ...flags, join(root, 'bin/heddle.js'), 'ocr', '--threads', '2', ...args);
  const read = (target) => new RegExp(`Heddle weaves every thread\\nTarget +${target}, 2 threads`);
  assert.match(ocr(), read(availableTargets()[0]));
  assert.match(ocr('--target', 'wasm'), read('wasm'));
  console.log(`${name} ${actual} passed the smoke test.`);
}

const runtimes = process.argv.slice(2).map(runtimeFor);
if (runtimes.length === 0 || runtimes.includes(undefined)) {
  console.error('Name major versions of Node.js, bun or deno, as in `node scripts/smoke.mjs 22 24 bun deno`.');
  process.exit(2);
}
for (const runtime of runtimes) {
  const folder = mkdtempSync(join(tmpdir(), 'heddle-smoke-'));
  try {
    check(runtime, folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
