// Packs every public workspace once for the whole run, into a folder outside the checkout.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { env, packages, root } from './pack-workspaces.js';

export default function setup({ provide }) {
  const scratch = realpathSync(mkdtempSync(path.join(tmpdir(), 'heddle-packed-')));
  chmodSync(scratch, 0o755); // Some tests run as another user.
  const workspaces = packages.map(({ name }) => `--workspace=${name}`);
  const args = ['pack', '--json', '--ignore-scripts', `--pack-destination=${scratch}`, ...workspaces];
  const packed = JSON.parse(execFileSync('npm', args, { cwd: root, env, encoding: 'utf8' }));
  const tarballs = Object.fromEntries(packed.map(({ name, filename }) => [name, path.join(scratch, filename)]));
  provide('packed', { scratch, tarballs });
  return () => rmSync(scratch, { recursive: true, force: true });
}
