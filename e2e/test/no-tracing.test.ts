import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const script = fileURLToPath(new URL('./fixtures/no-tracing.js', import.meta.url));

test.each([
  ['with', ['--conditions=heddle-no-tracing'], false, []],
  ['without', [], true, ['span', 'tasking', 'xnn-fusion', 'xnn-fusion-setup']],
])('tasking, xnn-fusion and the profiler run %s the condition that removes tracing', (_, flags, setter, domains) => {
  const expected = { task: [false, setter], product: [8, 5, 4, 5], domains, hasMemory: true };
  const output = execFileSync(process.execPath, [...flags, script], { encoding: 'utf8', timeout: 50_000 });
  expect(JSON.parse(output)).toEqual(expected);
});
