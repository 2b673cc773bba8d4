// Each case pairs a call of our assembler with the same instructions as text. GNU `as` assembles the text, and the
// words must be equal.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { at, KernelBuilder } from '../dist/ir/kernel-builder.js';
import { Assembler, NEAR_BYTES } from '../dist/targets/arm64/assembler.js';
import * as tables from '../dist/targets/arm64/encodings.js';
import { targets } from '../dist/targets/targets.js';
import { seeded } from './support/random.js';

const hasBinutils = spawnSync('aarch64-linux-gnu-as', ['--version']).status === 0;
if (!hasBinutils) {
  if (process.env.CI && process.platform === 'linux') throw new Error('The encoder tests need GNU binutils for arm64.');
  console.warn('Skipping the arm64 encoder tests: GNU binutils for arm64 is not installed.');
}

const folder = mkdtempSync(path.join(tmpdir(), 'heddle-encoder-'));
const file = (name) => path.join(folder, name);
afterAll(() => rmSync(folder, { recursive: true }));

const PITCH = 64;
const hex = (bytes) =>
  Buffer.from(bytes)
    .toString('hex')
    .replace(/(0{8})+$/, '');

function expectSameAsGnu(cases, isFar = false) {
  const source = cases.map(([text]) => `${text}\n.balign ${PITCH}, 0`);
  writeFileSync(file('cases.s'), ['.arch armv8.2-a+dotprod', ...source, ''].join('\n'));
  execFileSync('aarch64-linux-gnu-as', ['-o', file('cases.o'), file('cases.s')]);
  execFileSync('aarch64-linux-gnu-objcopy', ['-O', 'binary', '-j', '.text', file('cases.o'), file('cases.bin')]);
  const theirs = readFileSync(file('cases.bin'));
  const ours = cases.map(([text, emit]) => {
    const assembler = new Assembler(isFar);
    emit(assembler);
    return `${text}: ${hex(assembler.finish())}`;
  });
  expect(ours).toEqual(cases.map(([text], i) => `${text}: ${hex(theirs.subarray(i * PITCH, (i + 1) * PITCH))}`));
}

const r = seeded(1);
/** Cases for several choices of three different registers. */
const withRegisters = (make) =>
  Array.from({ length: 8 }, () => r.int(0, 30)).flatMap((d) =>
    make(d, (d + r.int(1, 15)) % 31, (d + r.int(16, 30)) % 31),
  );
const each = (table, make) => Object.keys(table).flatMap((name) => withRegisters((...x) => [make(name, ...x)]));

describe.skipIf(!hasBinutils)('agrees with GNU as', () => {
  test('on vector arithmetic', () => {
    const bytes = (d, n, m) => `v${d}.16b, v${n}.16b, v${m}.16b`;
    const binaries = {
      ...Object.fromEntries('and orr eor bsl bit bif'.split(' ').map((name) => [name, bytes])),
      smull: (d, n, m) => `v${d}.4s, v${n}.4h, v${m}.4h`,
      smull2: (d, n, m) => `v${d}.4s, v${n}.8h, v${m}.8h`,
      tbl: (d, n, m) => `v${d}.16b, {v${n}.16b}, v${m}.16b`,
      ext: (...x) => `${bytes(...x)}, 8`,
    };
    const unaries = {
      mvn: 'vD.16b, vN.16b',
      umaxv: 'sD, vN.4s',
      fcvtl: 'vD.4s, vN.4h',
      'sxtl.b': 'vD.8h, vN.8b',
      'uxtl.b': 'vD.8h, vN.8b',
      'sxtl.h': 'vD.4s, vN.4h',
      'uxtl.h': 'vD.4s, vN.4h',
      dup: 'vD.4s, wN',
      ld1r: '{vD.4s}, [xN]',
      'fcvtzs.d': 'xD, dN',
    };
    expectSameAsGnu([
      ...each(tables.binaryEncodings, (name, d, n, m) => [
        `${name} ${binaries[name]?.(d, n, m) ?? `v${d}.4s, v${n}.4s, v${m}.4s`}`,
        (a) => a.binary(name, d, n, m),
      ]),
      ...each(tables.unaryEncodings, (name, d, n) => [
        `${name.split('.')[0]} ${(unaries[name] ?? 'vD.4s, vN.4s').replace('D', d).replace('N', n)}`,
        (a) => a.unary(name, d, n),
      ]),
      ...each(tables.shiftEncodings, (name, d, n, m) => [
        `${name} v${d}.4s, v${n}.4s, ${m + 1}`,
        (a) => a.shift(name, d, n, m + 1),
      ]),
    ]);
  });

  test('on single lanes', () => {
    const forLane = (lane) =>
      withRegisters((d, n, m) => [
        [`fmla v${d}.4s, v${n}.4s, v${m}.s[${lane}]`, (a) => a.byLane('fmla', d, n, m, lane)],
        [`sdot v${d}.4s, v${n}.16b, v${m}.4b[${lane}]`, (a) => a.byLane('sdot', d, n, m, lane)],
        [`smov x${d}, v${n}.s[${lane}]`, (a) => a.smov(d, n, lane)],
        ...['ld1', 'st1'].flatMap((name) =>
          Object.entries({ b: 1, h: 2, s: 4 }).map(([letter, size]) => [
            `${name} {v${d}.${letter}}[${(4 * lane) / size}], [x${n}]`,
            (a) => a.accessLane(name, d, lane, size, n),
          ]),
        ),
      ]);
    expectSameAsGnu([0, 1, 2, 3].flatMap(forLane));
  });

  test('on loads and stores at any offset', () => {
    const cases = Object.entries(tables.accessEncodings).flatMap(([name, [, size]]) => {
      const [mnemonic, letter] = name.split('.');
      const [register, shown] = letter ? [19, `${letter}19`] : [tables.PLDL2KEEP, 'pldl2keep'];
      const form = (offset, before, address) => [
        `${before}; ${mnemonic} ${shown}, [${address}]`,
        (a) => a.access(name, register, { base: 7, offset }),
      ];
      return [
        ...[0, size, 4095 * size, -1, -256, 255].map((offset) => form(offset, '', `x7, ${offset}`)),
        form(0x21010, 'add x16, x7, 0x21, lsl 12', 'x16, 16'),
        form(-0x1010, 'sub x16, x7, 2, lsl 12', 'x16, 0xff0'),
        form(0x7fff0020, 'mov x16, 0x7fff0000; add x16, x7, x16, uxtx', 'x16, 32'),
        ...(size > 1 ? [form(0x1001, 'add x16, x7, 1, lsl 12; add x16, x16, 1', 'x16')] : []),
      ];
    });
    expectSameAsGnu([
      ...cases,
      ['stp x29, x30, [sp]', (a) => a.pair('stp', 'x', 29, 0)],
      ['ldp d14, d15, [sp, 144]', (a) => a.pair('ldp', 'd', 14, 144)],
      ['ldaddal x1, x2, [x17]', (a) => a.atomic('ldaddal', 1, 2, 17)],
      ['ldxr x2, [x17]', (a) => a.atomic('ldxr', 0, 2, 17)],
      ['stlxr w1, x2, [x17]', (a) => a.atomic('stlxr', 1, 2, 17)],
    ]);
  });

  test('on general registers', () => {
    expectSameAsGnu([
      ...each(tables.generalEncodings, (name, d, n, m) => [
        `${name} x${d}, x${n}, x${m}`,
        (a) => a.general(name, d, n, m),
      ]),
      ...each(tables.systemRegisters, (name, d) => [`mrs x${d}, ${name}`, (a) => a.mrs(d, name)]),
      ...Object.keys(tables.plainEncodings).map((name) => [name, (a) => a.plain(name)]),
      ...Object.entries(tables.conditions).map(([name, code]) => [
        `csel x1, x2, x3, ${name === 'below' ? 'lo' : name}`,
        (a) => a.csel(1, 2, 3, code),
      ]),
      ...withRegisters((d, n, m) => [
        [`mov x${d}, x${n}`, (a) => a.mov(d, n)],
        [`mov w${d}, w${n}`, (a) => a.mov32(d, n)],
        [`cmp x${d}, x${n}`, (a) => a.compare(d, n)],
        [`lsl x${d}, x${n}, ${2 * m + 1}`, (a) => a.shiftGeneral(d, n, 2 * m + 1)],
        [`lsr x${d}, x${n}, ${2 * m + 1}`, (a) => a.shiftGeneral(d, n, -2 * m - 1)],
        [`blr x${d}`, (a) => a.call(d)],
      ]),
      ...[0, -1, 65535, 65536, -65536, -65537, 2 ** 32].map((value) => [`mov x5, ${value}`, (a) => a.set(5, value)]),
      ['mov x5, 0x5e00; movk x5, 0xb2d0, lsl 16', (a) => a.set(5, 3e9)],
      ['movn x5, 0x5dff; movk x5, 0x4d2f, lsl 16', (a) => a.set(5, -3e9)],
      ['sub sp, sp, 1, lsl 12; sub sp, sp, 16', (a) => a.addNumber(tables.SP, tables.SP, -4112)],
      ['mov x29, sp', (a) => a.addNumber(29, tables.SP, 0)],
      ['cmp x1, 4095', (a) => a.compareNumber(1, 4095)],
      ['cmn x1, 7', (a) => a.compareNumber(1, -7)],
      ['mov x16, 4096; cmp x1, x16', (a) => a.compareNumber(1, 4096)],
      ['adr x26, . - 6144', (a) => a.adr(26, -6144)],
    ]);
  });

  test('on jumps and constants, near and far', () => {
    const { lt } = tables.conditions;
    const jumps = (a) => {
      const over = a.jump(lt);
      a.jump(undefined, 0);
      a.land(over);
      a.jump(lt, 0);
    };
    const constants = (a) => [[7], [1, 2, 3, 4], [7]].forEach((words, i) => a.constant(i, words));
    expectSameAsGnu([
      ['0: b.lt 1f; b 0b; 1: b.lt 0b', jumps],
      ['ldr q0, 1f; ldr q1, 2f; ldr q2, 1f; .word 0; 1: .word 7, 7, 7, 7; 2: .word 1, 2, 3, 4', constants],
      ['movi v3.2d, 0', (a) => a.constant(3, [0])],
      ['movi v3.2d, -1', (a) => a.constant(3, [-1])],
    ]);
    const far = 'adr x16, .; add x16, x16, 0, lsl 12; add x16, x16, 16; ldr q0, [x16]; .word 7, 7, 7, 7';
    expectSameAsGnu(
      [
        ['0: b.ge 2f; b 1f; 2: b 0b; 1: b.ge 3f; b 0b; 3:', jumps],
        [far, (a) => a.constant(0, [7])],
      ],
      true,
    );
  });
});

test('a kernel that outgrows a conditional jump still goes round its loop', () => {
  const k = new KernelBuilder(targets.neon.machine, 1);
  const [x, left] = [k.move(at(k.argument(0))), k.set(2)];
  const body = () => {
    for (let i = 0; i < NEAR_BYTES / 4; i++) k.binary('fadd', x, x, x);
  };
  k.doWhile(body, left, 'ne', 0);
  const words = [...new Int32Array(targets.neon.lower(k).buffer)];
  const jump = words.findLastIndex((word) => word >>> 26 === 0b000101);
  const firstAddition = words.findIndex((word) => (word & 0xffe0fc00) === tables.binaryEncodings.fadd);
  expect(jump + ((words[jump] << 6) >> 6)).toBe(firstAddition);
});
