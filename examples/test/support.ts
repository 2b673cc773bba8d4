import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll } from 'vitest';

export const scratch = mkdtempSync(path.join(tmpdir(), 'heddle examples '));
afterAll(() => rmSync(scratch, { recursive: true }));

export const example = (file) => fileURLToPath(new URL(`../${file}`, import.meta.url));

/** Runs an example in the scratch folder, and gives what it printed. */
export async function run(file, ...args) {
  const options = { cwd: scratch, timeout: 50_000 };
  return (await promisify(execFile)(process.execPath, [example(file), ...args], options)).stdout;
}
