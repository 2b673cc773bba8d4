// Installs packed workspaces into empty projects, which are deleted when the run ends.
import { execFile } from 'node:child_process';
import { chmodSync, mkdtempSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { inject } from 'vitest';
import { env } from './pack-workspaces.js';

export const tarballOf = (name) => inject('packed').tarballs[name];

/** Resolves to `{ stdout, stderr }`, and rejects unless the command exits with 0. */
export const run = (cwd, command, args, options = {}) =>
  promisify(execFile)(command, args, { cwd, timeout: 55_000, ...options, env: { ...env, ...options.env } });

/**
 * The folder of a new project that depends on `name` alone. Overrides only say where a sibling's tarball is, so npm
 * installs one only if a packed package.json asks for it.
 */
export async function install(name, flags = []) {
  const { scratch, tarballs } = inject('packed');
  const project = mkdtempSync(path.join(scratch, 'project-'));
  chmodSync(project, 0o755);
  const { [name]: own, ...overrides } = Object.fromEntries(
    Object.entries(tarballs).map(([each, file]) => [each, `file:${file}`]),
  );
  const manifest = { private: true, dependencies: { [name]: own }, overrides };
  writeFileSync(path.join(project, 'package.json'), JSON.stringify(manifest));
  await run(project, 'npm', ['install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund', ...flags]);
  return project;
}
