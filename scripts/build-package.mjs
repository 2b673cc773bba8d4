// Compiles the workspace in the current folder, bundles it if it asks for that, then deletes what `dist` still holds of removed sources.
// Emptying `dist` first would break whatever is running from it meanwhile.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { browserBundle } from './browser-bundle.mjs';
import { bundleFiles } from './bundle.mjs';
import { declarationFiles } from './declarations.mjs';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const { status, stdout } = spawnSync(process.execPath, [tsc, '--listEmittedFiles'], {
  encoding: 'utf8',
  stdio: ['ignore', 'pipe', 'inherit'],
});
const emitted = new Set();
for (const line of stdout.split(/\r?\n/).filter(Boolean)) {
  if (line.startsWith('TSFILE: ')) emitted.add(path.resolve(line.slice('TSFILE: '.length)));
  else console.error(line);
}
if (status !== 0) process.exit(status ?? 1);

const { bundle, exports = {} } = JSON.parse(readFileSync('package.json', 'utf8'));

if (bundle) for (const file of emitted) if (file.endsWith('.d.ts')) emitted.delete(file);

const files = bundle ? [...declarationFiles(exports), ...(await bundleFiles(bundle))] : [];
if (bundle?.browser) files.push(await browserBundle(bundle.browser));
for (const { path: file, contents } of files) {
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(`${file}.new`, contents);
  renameSync(`${file}.new`, file);
  emitted.add(file);
}

for (const name of readdirSync('dist', { recursive: true })) {
  const file = path.resolve('dist', name);
  if (/\.(c?js|d\.c?ts|bytecode)$/.test(file) && !emitted.has(file)) rmSync(file);
}
