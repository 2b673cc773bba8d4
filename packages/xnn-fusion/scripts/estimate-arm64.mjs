// Estimates how near the arm64 target's inner loops come to a core's peak.
// Emulation tells nothing about speed, so llvm-mca models the cores. It takes every load for a hit in the first cache.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { drain } from '@heddle/types';
import * as g from '../dist/builder/subgraph.js';
import { compile } from '../dist/compile/compile.js';
import { parameter } from '../dist/graph/primitives.js';
import { emitKernel } from '../dist/kernels/emit.js';
import { targets } from '../dist/targets/targets.js';

const CORES = ['neoverse-n1', 'neoverse-n2', 'neoverse-v1', 'neoverse-v2', 'apple-m1'];
const TRIPS = 200;
const MCA = process.env.LLVM_MCA ?? 'llvm-mca-19';
const target = { ...targets.neon, machine: { ...targets.neon.machine, hasDots: true } };

const filled = (Type, shape) =>
  g.constant(
    Type.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => i % 251),
    shape,
  );
const floats = (...shape) => filled(Float32Array, shape);
const input = (dtype, ...dims) => parameter(0, { dtype, dims });
const blocks = (columns, depth) =>
  g.transpose(
    g.dequantize(filled(Uint8Array, [columns, depth]), floats(columns, depth / 32), { bits: 4, block: 32, zeros: 8 }),
    [1, 0],
  );
const attend = (x) => g.dot(g.softmax(g.dot(x, g.transpose(x, [0, 2, 1])), -1), x);

const cases = {
  'f32 product, 128 × 384 × 1536': () => g.dot(input('f32', 128, 384), floats(384, 1536)),
  'f32 product, 128 × 3072 × 768': () => g.dot(input('f32', 128, 3072), floats(3072, 768)),
  '3 × 3 convolution, stride 2': () =>
    g.convolution(input('f32', 1, 56, 56, 64), floats(3, 3, 64, 128), { strides: [2, 2] }),
  'Attention, 256 keys of 64': () => attend(input('f32', 12, 256, 64)),
  '8-bit product, 128 × 384 × 1536': () =>
    g.dot(g.convert(input('u8', 128, 384), 'i32'), g.convert(filled(Int8Array, [384, 1536]), 'i32')),
  '4-bit blocks by 8-bit inputs': () => g.dot(input('f32', 128, 576), blocks(1536, 576), { quantizeA: true }),
};

const isProduct = (line) => /^(fmla|sdot)\b.*\]$/.test(line);

/** The instructions of each loop that holds no other. */
function innerLoops(code, folder) {
  const file = join(folder, 'kernel.bin');
  writeFileSync(file, code);
  const flags = ['-D', '-z', '-b', 'binary', '-m', 'aarch64', '--no-show-raw-insn'];
  const listing = execFileSync('aarch64-linux-gnu-objdump', [...flags, file], { encoding: 'utf8' });
  const lines = [...listing.matchAll(/^ *[0-9a-f]+:\t(.*?)\s*(\/\/.*)?$/gm)].map(([, line]) => line);
  const spans = lines.flatMap((line, end) => {
    const start = Number(/^b\.\w+\s+(0x\w+)/.exec(line)?.[1]) / 4;
    return start < end ? { start, end } : [];
  });
  const holds = (outer) => spans.some((inner) => inner.start >= outer.start && inner.end < outer.end);
  return spans
    .filter((span) => !holds(span))
    .map(({ start, end }) =>
      lines.slice(start, end + 1).map((line) => line.replace(/^(b\.\w+|ldr\s+q\d+,)\s+0x\w+$/, '$1 top')),
    );
}

function cyclesOf(lines, core) {
  const flags = ['-mtriple=aarch64', `-mcpu=${core}`, `-iterations=${TRIPS}`, '-all-views=false', '-summary-view'];
  const report = execFileSync(MCA, flags, { input: ['top:', ...lines].join('\n'), encoding: 'utf8' });
  return Number(/Total Cycles:\s+(\d+)/.exec(report)[1]) / TRIPS;
}

const percent = (share) => `${Math.round(100 * share)}%`;
const folder = mkdtempSync(join(tmpdir(), 'heddle-estimate-'));
const rows = {};
for (const [name, build] of Object.entries(cases)) {
  const { steps } = drain(
    compile([build()], { name, target, parameters: 1, overlaps: false, threads: 1, useSlinky: false }, []),
  );
  const loops = steps
    .filter(({ work }) => work.kind === 'tile' || work.kind === 'attention')
    .flatMap(({ work }) => innerLoops(target.lower(emitKernel(work, target.machine)), folder));
  const loop = loops.reduce((a, b) => (b.filter(isProduct).length > a.filter(isProduct).length ? b : a));
  // The peak is the same multiply-adds with nothing between them. Those that scale a sum of `sdot`s do not count.
  const products = loop.filter(isProduct).filter((line) => line.startsWith(loop.find(isProduct).slice(0, 4)));
  const shares = CORES.map((core) => [
    core,
    `${cyclesOf(loop, core).toFixed(1)} (${percent(cyclesOf(products, core) / cyclesOf(loop, core))})`,
  ]);
  rows[name] = {
    'multiply-adds': `${products.length} of ${loop.length} (${percent(products.length / loop.length)})`,
    ...Object.fromEntries(shares),
  };
}
rmSync(folder, { recursive: true });
console.table(rows);
