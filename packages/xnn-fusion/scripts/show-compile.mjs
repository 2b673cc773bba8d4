// Prints every form that one small graph takes on its way to AVX2 code. It is the worked example of docs/compiler.md.
// Change `build` to follow another graph. It runs no kernel, so any CPU will do, and it disassembles with GNU objdump.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { drain } from '@heddle/types';
import * as g from '../dist/builder/subgraph.js';
import { compile } from '../dist/compile/compile.js';
import { explain } from '../dist/compile/explain.js';
import { plansOf } from '../dist/compile/link.js';
import { sortNodes } from '../dist/graph/node.js';
import { parameter } from '../dist/graph/primitives.js';
import { emitKernel } from '../dist/kernels/emit.js';
import { targets } from '../dist/targets/targets.js';

const target = targets.avx2;
const weights = (...shape) =>
  g.constant(
    Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(i)),
    shape,
  );

function build() {
  const x = parameter(0, { dtype: 'f32', dims: [2, 64] });
  return g.relu(g.add(g.mul(g.dot(x, weights(64, 8)), 0.5), weights(8)));
}

function printGraph(results) {
  const nodes = sortNodes(results, () => false);
  const nameOf = (node) => `%${nodes.indexOf(node)}`;
  for (const node of nodes) {
    const inputs = node.inputs.length > 0 ? `(${node.inputs.map(nameOf).join(', ')})` : '';
    console.log(`${nameOf(node)} = ${node.op.fn ?? node.op.kind}${inputs}`.padEnd(20), String(node));
  }
}

function showOperand(operand) {
  if (operand.kind === 'literal') return operand.lanes.join('|');
  if (operand.kind === 'register') return `${operand.bank[0]}${operand.id}`;
  return `${operand.splat ? 'splat ' : ''}[${showOperand(operand.base)} + ${operand.offset}]`;
}

function printIr({ code }) {
  for (const { op, target, sources, detail } of code) {
    const parts = [...sources.map(showOperand), ...(detail === undefined ? [] : [inspect(detail)])];
    console.log(`${target ? `${showOperand(target)} = ` : ''}${op} ${parts.join(', ')}`.trim());
  }
}

function printAssembly(bytes) {
  const folder = mkdtempSync(join(tmpdir(), 'heddle-'));
  const file = join(folder, 'kernel');
  writeFileSync(file, bytes);
  const flags = ['-D', '-b', 'binary', '-m', 'i386:x86-64', '-M', 'intel', '--insn-width=12'];
  const { status, stdout } = spawnSync('objdump', [...flags, file], { encoding: 'utf8' });
  rmSync(folder, { recursive: true });
  console.log(status === 0 ? stdout.split('<.data>:\n')[1] : Buffer.from(bytes).toString('hex'));
}

const results = [build()];
const compiled = drain(compile(results, { name: 'layer', target, parameters: 1, overlaps: false }, []));
console.log('# Graph');
printGraph(results);
console.log('\n# Rewritten');
printGraph(compiled.graph);
console.log(`\n# Steps\n${explain(compiled, [])}`);
for (const plan of compiled.steps.flatMap(plansOf)) {
  const kernel = emitKernel(plan, target.machine);
  const bytes = target.lower(kernel);
  console.log(`\n# Plan\n${inspect(plan, { depth: null, breakLength: 120 })}\n\n# IR`);
  printIr(kernel);
  console.log(`\n# Code, ${bytes.length} bytes`);
  printAssembly(bytes);
}
