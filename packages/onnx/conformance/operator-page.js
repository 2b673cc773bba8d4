// Writes docs/operators.md from the table of operators. Without --update, it checks that the page is current.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { domains } from '../dist/operators/table.js';

const file = path.join(import.meta.dirname, '../../../docs/operators.md');
const OLDEST_OPSET = 7;

const introduction = `# Operators

This page is generated from the code by \`npm run operators -w @heddle/onnx -- --update\`.

A **compiled** operator is written with xnn-fusion's builder, and fuses with its neighbours. An **interpreted** one runs
in JavaScript between compiled parts. A few of the builder's own steps are interpreted too, as
[the compiler](compiler.md#kernels) lists, such as a convolution of doubles.

An operator, opset, attribute or element type that is not supported is refused with \`UNIMPLEMENTED\`.
\`npm run conformance\` runs ONNX's own operator cases, and says why each refused one is refused.`;

function rowsOf(name, operator, oldest, newest) {
  const kindOf = (form) => {
    if (form.compute) return 'interpreted';
    if (form.control) return form.control.choose ? 'compiled where it can be' : 'interpreted, with a compiled body';
    return 'compiled';
  };
  const spans = [operator].flat().filter((form, i, forms) => i === 0 || kindOf(form) !== kindOf(forms[i - 1]));
  return spans.map((form, i) => {
    const [first, last] = [Math.max(form.since, oldest), (spans[i + 1]?.since ?? newest + 1) - 1];
    return [name, first === last ? `${first}` : `${first} to ${last}`, kindOf(form)];
  });
}

/** With its columns aligned, as Prettier leaves a table. */
function tableOf(heading, rows) {
  const widths = heading.map((title, i) => Math.max(title.length, ...rows.map((row) => row[i].length)));
  const lineOf = (cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`;
  return [heading, widths.map((width) => '-'.repeat(width)), ...rows].map(lineOf).join('\n');
}

function sectionOf([domain, { newest, operators }]) {
  const names = [...operators.keys()].sort();
  const rows = names.flatMap((name) => rowsOf(name, operators.get(name), domain ? 1 : OLDEST_OPSET, newest));
  return `## ${domain || 'ai.onnx'}\n\n${tableOf(['Operator', 'Opsets', 'Runs'], rows)}`;
}

const page = `${[introduction, ...[...domains].map(sectionOf)].join('\n\n')}\n`;

if (process.argv.includes('--update')) writeFileSync(file, page);
else if (readFileSync(file, 'utf8') !== page) {
  console.error('docs/operators.md is out of date. Run: npm run operators -w @heddle/onnx -- --update');
  process.exitCode = 1;
}
