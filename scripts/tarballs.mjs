// Packs every public workspace into a folder, `tarballs` by default, under names without a version.
import { execSync } from 'node:child_process';
import { mkdirSync, renameSync } from 'node:fs';
import path from 'node:path';

const root = path.resolve(import.meta.dirname, '..');
const folder = path.resolve(root, process.argv[2] ?? 'tarballs');
mkdirSync(folder, { recursive: true });
const packed = execSync('npm pack --json --ignore-scripts --workspace=packages --workspace=apps', {
  cwd: root,
  env: { ...process.env, npm_config_pack_destination: folder },
  encoding: 'utf8',
});
for (const { name, filename } of JSON.parse(packed)) {
  const file = path.join(folder, `${path.posix.basename(name)}.tgz`);
  renameSync(path.join(folder, filename), file);
  console.log(file);
}
