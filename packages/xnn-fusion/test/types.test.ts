import path from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

const [carried, released] = ['carried', 'released'].map((name) =>
  path.join(import.meta.dirname, `fixtures/types-${name}.ts`),
);
const options = {
  strict: true,
  target: ts.ScriptTarget.ESNext,
  module: ts.ModuleKind.NodeNext,
  lib: ['lib.esnext.d.ts'],
  types: ['node'],
};
const host = ts.createCompilerHost(options);
const program = ts.createProgram([carried, released], options, host);

function errorsIn(file) {
  const source = program.getSourceFile(file);
  return ts.formatDiagnostics(
    [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)],
    host,
  );
}

test('the element type of a result follows from its inputs and operators', () => {
  expect(errorsIn(carried)).toBe('');
});

test('code that was written for untyped results still type-checks', () => {
  expect(errorsIn(released)).toBe('');
});
