import path from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

test('handles that are found by name and by labels have types that mix', () => {
  const file = path.join(import.meta.dirname, 'fixtures/types.ts');
  const options = { strict: true, module: ts.ModuleKind.NodeNext, lib: ['lib.esnext.d.ts'], types: [] };
  const host = ts.createCompilerHost(options);
  const program = ts.createProgram([file], options, host);
  expect(ts.formatDiagnostics(program.getSemanticDiagnostics(program.getSourceFile(file)), host)).toBe('');
});
