import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';

const source = path.resolve(import.meta.dirname, '../src');

const importsOf = (file) =>
  [...readFileSync(path.join(source, file), 'utf8').matchAll(/from '(\.[^']*)\.js'/g)].map(([, stem]) =>
    path.join(path.dirname(file), `${stem}.ts`),
  );

test('no module imports itself through others, even for types', () => {
  const visited = new Set();
  const visit = (file, trail) => {
    expect(trail, `${[...trail, file].join(' -> ')} is a cycle`).not.toContain(file);
    if (visited.has(file)) return;
    visited.add(file);
    for (const next of importsOf(file)) visit(next, [...trail, file]);
  };
  for (const file of readdirSync(source, { recursive: true })) if (file.endsWith('.ts')) visit(file, []);
  expect(importsOf('index.ts')).toContain('thread-pool.ts');
});
