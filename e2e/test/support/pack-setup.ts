// Packs every public workspace once for the whole run, into a folder outside the checkout.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { env, packages, root } from './pack-workspaces.js';

export default function setup({ provide }) {
  const scratch = realpathSync(mkdtempSync(path.join(tmpdir(), 'heddle-packed-')));
  chmodSync(scratch, 0o755); // Some tests run as another user.
  execFileSync(process.execPath, [path.join(root, 'scripts/tarballs.mjs'), scratch], { env });
  const tarballs = Object.fromEntries(
    packages.map(({ name }) => [name, path.join(scratch, `${path.posix.basename(name)}.tgz`)]),
  );
  provide('packed', { scratch, tarballs });
  return () => rm(scratch, { recursive: true, force: true });
}
