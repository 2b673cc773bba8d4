import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';

const root = fileURLToPath(new URL('../..', import.meta.url));

test('a break in a main or a subpath export fails the API check until the report is updated', () => {
  const copy = mkdtempSync(join(tmpdir(), 'heddle-api-test-'));
  onTestFinished(() => rmSync(copy, { recursive: true }));
  for (const path of ['api/per-thread.api.md', 'packages/per-thread/package.json', 'packages/per-thread/dist']) {
    cpSync(join(root, path), join(copy, path), { recursive: true });
  }
  symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'), 'junction');
  const report = (...args) =>
    spawnSync(process.execPath, [join(root, 'scripts/api-report.mjs'), '--root', copy, ...args], { encoding: 'utf8' });
  const edit = (path, change) => {
    const file = join(copy, 'packages/per-thread/dist', path);
    writeFileSync(file, change(readFileSync(file, 'utf8')));
  };
  expect(report()).toMatchObject({ status: 0, stderr: '' });

  edit('clock.d.cts', (text) => text.replace('nowNs(): number', 'nowNs(): bigint'));
  edit('prometheus/index.d.cts', () => 'export {};');
  const { status, stderr } = report();
  expect(status).toBe(1);
  expect(stderr).toContain('- export function nowNs(): number;');
  expect(stderr).toContain('+ export function nowNs(): bigint;');
  expect(stderr).toMatch(/^- export .*Collector/m);

  expect(report('--update').status).toBe(0);
  expect(report()).toMatchObject({ status: 0, stderr: '' });
}, 180_000);
