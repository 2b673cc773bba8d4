// Makes a fresh clone ready: installs the dependencies if they are missing or stale, then builds the named
// workspaces, or all of them. It is quiet unless a step fails, and leaves stdout to the command that follows.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const root = new URL('..', import.meta.url);
const modified = (file) => statSync(new URL(file, root), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(command) {
  const { status, stdout, stderr } = spawnSync(command, {
    cwd: fileURLToPath(root),
    encoding: 'utf8',
    maxBuffer: Infinity,
    shell: true,
  });
  if (status === 0) return;
  console.error(`${stdout}${stderr}\`${command}\` failed.`);
  process.exit(status ?? 1);
}

if (modified('node_modules/.package-lock.json') < modified('package-lock.json')) {
  console.error('Installing dependencies and building...');
  // No dependency needs its install script, and an npm that ignores `allowScripts` would run them.
  run('npm ci --include=dev --ignore-scripts --no-audit --no-fund');
}
const projects = process.argv.slice(2);
run(`npx nx run-many -t build --output-style=static ${projects.length > 0 ? `-p ${projects.join(' ')}` : ''}`);
