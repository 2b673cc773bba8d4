// Installs packed workspaces into empty projects, which are deleted when the run ends.
import { execFile } from 'node:child_process';
import { chmodSync, mkdtempSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { inject } from 'vitest';
import { env, packages } from './pack-workspaces.js';

export const tarballOf = (name) => inject('packed').tarballs[name];

/** Resolves to `{ stdout, stderr }`, and rejects unless the command exits with 0. */
export const run = (cwd, command, args, options = {}) =>
  promisify(execFile)(command, args, { cwd, timeout: 55_000, ...options, env: { ...env, ...options.env } });

export const node = (cwd, args, options?) => run(cwd, process.execPath, args, options);

/** The time in milliseconds to allow for installing other makers' tools. */
export const INSTALL_TIMEOUT = 300_000;

/** A new, empty folder outside every project. */
export function newFolder(prefix) {
  const folder = mkdtempSync(path.join(inject('packed').scratch, `${prefix}-`));
  chmodSync(folder, 0o755);
  return folder;
}

/** The folder of a new project with these fields in its package.json, installed without scripts. */
export async function installProject(fields, flags = []) {
  const project = newFolder('project');
  writeFileSync(path.join(project, 'package.json'), JSON.stringify({ private: true, ...fields }));
  const args = ['install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund', ...flags];
  await run(project, 'npm', args, { timeout: INSTALL_TIMEOUT });
  return project;
}

/** The folder of a new project that depends on the tarball of every library, and on `others`. */
export function installLibraries(others = {}, fields = {}) {
  const libraries = packages.filter(({ exports }) => exports).map(({ name }) => [name, `file:${tarballOf(name)}`]);
  return installProject({ dependencies: { ...Object.fromEntries(libraries), ...others }, ...fields });
}

/**
 * The folder of a new project that depends on `name` alone. Overrides only say where a sibling's tarball is, so npm
 * installs one only if a packed package.json asks for it.
 */
export function install(name, flags = []) {
  const { [name]: own, ...overrides } = Object.fromEntries(
    Object.entries(inject('packed').tarballs).map(([each, file]) => [each, `file:${file}`]),
  );
  return installProject({ dependencies: { [name]: own }, overrides }, flags);
}
