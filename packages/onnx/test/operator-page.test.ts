import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { expect, test } from 'vitest';

test('docs/operators.md is what the table of operators gives', () => {
  const script = path.join(import.meta.dirname, '../conformance/operator-page.js');
  expect(spawnSync(process.execPath, [script], { encoding: 'utf8' })).toMatchObject({ status: 0, stderr: '' });
});
