// Each case pairs a call of our assembler with the same instruction as text. GNU `as` assembles the text, and the
// bytes must be equal; for jumps and whole kernels, `objdump` reads ours back.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { Assembler } from '../dist/targets/x64/assembler.js';
import { conditions, plainEncodings, vectorEncodings } from '../dist/targets/x64/encodings.js';
import { entryCode } from '../dist/targets/x64/entry.js';
import { seeded } from './support/random.js';

const hasBinutils = /x86_64/.test(spawnSync('as', ['--version'], { encoding: 'utf8' }).stdout ?? '');
if (!hasBinutils) {
  if (process.env.CI && process.arch === 'x64') throw new Error('The encoder tests need GNU binutils.');
  console.warn('Skipping the x86-64 encoder tests: GNU binutils for x86-64 is not installed.');
}

const folder = mkdtempSync(path.join(tmpdir(), 'heddle-encoder-'));
const file = (name) => path.join(folder, name);
afterAll(() => rmSync(folder, { recursive: true }));

const PITCH = 16;
const hex = (bytes) =>
  Buffer.from(bytes)
    .toString('hex')
    .padEnd(2 * PITCH, 'c');

function expectSameAsGnu(cases) {
  writeFileSync(
    file('cases.s'),
    ['.intel_syntax noprefix', ...cases.map(([text]) => `${text}\n.balign ${PITCH}, 0xcc`), ''].join('\n'),
  );
  execFileSync('as', ['-o', file('cases.o'), file('cases.s')]);
  execFileSync('objcopy', ['-O', 'binary', '-j', '.text', file('cases.o'), file('cases.bin')]);
  const theirs = readFileSync(file('cases.bin'));
  const ours = cases.map(([text, emit]) => {
    const assembler = new Assembler();
    emit(assembler);
    return `${text}: ${hex(assembler.finish())}`;
  });
  expect(ours).toEqual(cases.map(([text], i) => `${text}: ${hex(theirs.subarray(i * PITCH, (i + 1) * PITCH))}`));
}

function disassemble(code) {
  writeFileSync(file('code.bin'), code);
  const text = execFileSync(
    'objdump',
    ['-D', '-b', 'binary', '-m', 'i386:x86-64', '-M', 'intel', '--no-show-raw-insn', file('code.bin')],
    { encoding: 'utf8' },
  );
  return [...text.matchAll(/^ *[0-9a-f]+:\t(.*)$/gm)].map(([, line]) => line.replace(/\s+/g, ' ').trim());
}

const r = seeded(1);
const q = (n) => (n < 8 ? `r${['ax', 'cx', 'dx', 'bx', 'sp', 'bp', 'si', 'di'][n]}` : `r${n}`);
const d = (n) => (n < 8 ? `e${q(n).slice(1)}` : `r${n}d`);
const v = (n, width) => `${{ 16: 'x', 32: 'y', 64: 'z' }[width]}mm${n}`;
const general = () => r.int(0, 15);
const address = () => ({
  base: general(),
  offset: r.pick([0, 1, 4, 16, 32, 64, 127, 128, 508, 512, 8128, 8192, -4, -128, -129, -8192, -8256, 2 ** 31 - 1]),
});
const at = ({ base, offset }, index = '') => `[${q(base)}${index}+${offset}]`;

const THREE =
  'vaddps vsubps vmulps vdivps vminps vmaxps vfmadd132ps vfmadd213ps vfmadd231ps vandps vorps vxorps vpaddd vpsubd vpmulld vpminsd vpmaxsd vpermps vpdpbusd vpdpwssd';

/** For each mnemonic, makers of `[text, first, second, last, immediate?, options?]` for a width. */
function vectorForms(width) {
  const evex = width === 64;
  const reg = () => r.int(0, evex ? 31 : 15);
  const name = (n) => v(n, width);
  const operand = () => {
    if (r.chance(0.4)) return ((n) => [n, name(n)])(reg());
    const memory = { ...address(), broadcast: evex && r.chance(0.4) };
    return [memory, memory.broadcast ? `DWORD BCST ${at(memory)}` : at(memory)];
  };
  const forms = {};
  const define = (names, make) =>
    names.split(' ').forEach((m) => (forms[m] = () => make(m, reg(), reg(), ...operand())));

  define(evex ? `${THREE} vscalefps` : `${THREE} vpcmpeqd vpcmpgtd`, (m, a, b, c, text) => [
    `${!evex && m.startsWith('vpdp') ? '{vex} ' : ''}${m} ${name(a)}, ${name(b)}, ${text}`,
    a,
    b,
    c,
  ]);
  define('vpmaddwd vpmaddubsw vpshufb', (m, a, b) =>
    ((memory) => [`${m} ${name(a)}, ${name(b)}, ${at(memory)}`, a, b, memory])(address()),
  );
  define('vsqrtps vcvtdq2ps vcvttps2dq', (m, a, _, c, text) => [`${m} ${name(a)}, ${text}`, a, 0, c]);
  define('vroundps vpermilps', (m, a, b) => [
    `${evex && m === 'vroundps' ? 'vrndscaleps' : m} ${name(a)}, ${name(b)}, 9`,
    a,
    0,
    b,
    9,
  ]);
  define('vmovups vbroadcastss vpmovsxbd vpmovzxbd vpmovsxwd vpmovzxwd vpmovsxbw vcvtph2ps', (m, a) =>
    ((memory) => [`${m} ${name(a)}, ${at(memory)}`, a, 0, memory])(address()),
  );
  define('vpshiftd', (_, a, b) =>
    (([m, field]) => [`${m} ${name(a)}, ${name(b)}, 23`, field, a, b, 23])(
      r.pick([
        ['vpsrld', 2],
        ['vpsrad', 4],
        ['vpslld', 6],
      ]),
    ),
  );
  define(evex ? 'vshuff32x4' : 'vperm2f128', (m, a, b) => [`${m} ${name(a)}, ${name(b)}, ${name(b)}, 1`, a, b, b, 1]);
  define('vmovssStore', (_, a) =>
    ((memory) => [`${evex ? '{evex} ' : ''}vmovss ${at(memory)}, xmm${a}`, a, 0, memory, undefined, { width: 16 }])(
      address(),
    ),
  );
  define(evex ? 'vmovupsStore vpmovdbStore vpmovdwStore' : 'vmovupsStore', (m, a) => {
    const [memory, options] = [address(), { width: r.pick([16, 32, width]), mask: evex ? r.pick([0, 2]) : 0 }];
    return [
      `${evex ? '{evex} ' : ''}${m.replace('Store', '')} ${at(memory)}${options.mask ? '{k2}' : ''}, ${v(a, options.width)}`,
      a,
      0,
      memory,
      undefined,
      options,
    ];
  });
  define('vgatherdps', (m) => {
    const [a, index, mask] = r.shuffle(r.list(evex ? 32 : 16, (n) => n));
    const memory = { ...address(), index };
    const source = at(memory, `+${name(index)}`);
    return evex
      ? [`${m} ${name(a)}{k1}, ${source}`, a, 0, memory, undefined, { mask: 1 }]
      : [`${m} ${name(a)}, ${source}, ${name(mask)}`, a, mask, memory];
  });
  define('vcmpps', (m, a, b, c, text) => [
    `${m} ${evex ? 'k1' : name(a)}, ${name(b)}, ${text}, 4`,
    evex ? 1 : a,
    b,
    c,
    4,
  ]);
  if (evex) {
    define('vpcmpeqd vpcmpgtd', (m, _, b, c, text) => [`${m} k1, ${name(b)}, ${text}`, 1, b, c]);
    define('vblendmps', (m, a, b, c, text) => [
      `${m} ${name(a)}{k1}, ${name(b)}, ${text}`,
      a,
      b,
      c,
      undefined,
      { mask: 1 },
    ]);
    define('vpmovm2d', (m, a) => [`${m} ${name(a)}, k1`, a, 0, 1]);
    define('vpmovd2m', (m, a) => [`${m} k1, ${name(a)}`, 1, 0, a]);
    define('kmovw', (m) => ((n) => [`${m} k2, ${d(n)}`, 2, 0, n, undefined, { width: 16, evex: false }])(general()));
    define('kmovwOut', () => ((n) => [`kmovw ${d(n)}, k1`, n, 0, 1, undefined, { width: 16, evex: false }])(general()));
  } else {
    define('vmovlpsStore', (_, a) =>
      ((memory) => [`vmovlps ${at(memory)}, xmm${a}`, a, 0, memory, undefined, { width: 16 }])(address()),
    );
    define('vmovmskps', (m, a, b) => [`${m} ${d(a)}, ${name(b)}`, a, 0, b]);
    define('vblendvps', (m, a, b, c, text) => [`${m} ${name(a)}, ${name(b)}, ${text}, ymm11`, a, b, c, 11 << 4]);
  }
  return forms;
}

describe.runIf(hasBinutils)('the x86-64 assembler', () => {
  test('has a case here for every vector instruction that it knows', () => {
    expect(Object.keys({ ...vectorForms(32), ...vectorForms(64) }).sort()).toEqual(Object.keys(vectorEncodings).sort());
  });

  test.each([
    ['VEX', 32],
    ['EVEX', 64],
  ])('encodes %s instructions as GNU as does', (_, width) => {
    expectSameAsGnu(
      Object.entries(vectorForms(width)).flatMap(([mnemonic, make]) =>
        r.list(60, () => {
          const [text, first, second, last, immediate, options] = make();
          return [
            text,
            (a) => a.vector(mnemonic, first, second, last, { width, evex: width === 64, ...options }, immediate),
          ];
        }),
      ),
    );
  });

  test('encodes general instructions as GNU as does', () => {
    const cases = r.list(80, () => {
      const [x, y] = r.shuffle(r.list(16, (n) => n));
      const [m, op, small] = [address(), r.pick(['add', 'sub', 'and', 'cmp']), r.pick([-128, 1, 127])];
      // GNU as has shorter forms for rax with a large immediate.
      const [z, large] = [r.int(1, 15), r.pick([128, -129, 2 ** 31 - 1])];
      return [
        [`{load} mov ${q(x)}, ${q(y)}`, (a) => a.mov(x, y)],
        [`mov ${q(x)}, ${at(m)}`, (a) => a.mov(x, m)],
        [`mov ${d(x)}, ${at(m)}`, (a) => a.mov32(x, m)],
        [`movsxd ${q(x)}, DWORD PTR ${at(m)}`, (a) => a.movsxd(x, m)],
        [`mov ${d(x)}, 4000000000`, (a) => a.movImmediate(x, 4e9)],
        [`mov ${q(x)}, -5`, (a) => a.movImmediate(x, -5)],
        [`mov ${at(m)}, ${q(x)}`, (a) => a.store(m, x, 8)],
        [`mov ${at(m)}, ${d(x)}`, (a) => a.store(m, x, 4)],
        [`mov ${at(m)}, ax`, (a) => a.store(m, 0, 2)],
        [`mov ${at(m)}, al`, (a) => a.store(m, 0, 1)],
        [`lea ${q(x)}, ${at(m)}`, (a) => a.lea(x, m)],
        [`lea ${q(x)}, [rip-7]`, (a) => a.leaStart(x)],
        [`{load} ${op} ${q(x)}, ${q(y)}`, (a) => a.combine(op, x, y)],
        [`${op} ${q(x)}, ${at(m)}`, (a) => a.combine(op, x, m)],
        [`${op} QWORD PTR ${at(m)}, ${small}`, (a) => a.combineImmediate(op, m, small)],
        [`${op} ${q(z)}, ${large}`, (a) => a.combineImmediate(op, z, large)],
        [`imul ${q(x)}, ${q(y)}`, (a) => a.imul(x, y)],
        [`imul ${q(x)}, ${q(y)}, ${large}`, (a) => a.imulImmediate(x, y, large)],
        [`shr ${q(x)}, 33`, (a) => a.shr(x, 33)],
        [`shl ${q(x)}, 32`, (a) => a.shl(x, 32)],
        [`div QWORD PTR ${at(m)}`, (a) => a.div(m)],
        [`btr ${at(m)}, ${q(x)}`, (a) => a.btr(m, x)],
        [`lock xadd ${at(m)}, ${q(x)}`, (a) => a.lockXadd(m, x)],
        [`cvttsd2si ${q(x)}, QWORD PTR ${at(m)}`, (a) => a.cvttsd2si(x, m)],
        [`prefetcht0 ${at(m)}`, (a) => a.prefetch(1, m)],
        [`prefetcht1 ${at(m)}`, (a) => a.prefetch(2, m)],
        [`push ${q(x)}`, (a) => a.push(x)],
        [`pop ${q(x)}`, (a) => a.pop(x)],
        [`call QWORD PTR ${at(m)}`, (a) => a.call(m)],
      ];
    });
    expectSameAsGnu([...cases.flat(), ...Object.keys(plainEncodings).map((name) => [name, (a) => a.plain(name)])]);
  });

  test('aims jumps and constants where objdump finds them', () => {
    const a = new Assembler();
    const forward = a.jump(conditions.below ^ 1);
    a.vector('vcmpps', 1, 2, a.constant([7], 1, true), { width: 64, evex: true }, 1);
    a.jump(conditions.lt, 6);
    a.land(forward);
    a.jump(undefined, 0);
    const code = a.finish();
    expect(disassemble(code).slice(0, 4)).toEqual([
      'jae 0x17',
      'vcmpltps k1,zmm2,DWORD BCST [rip+0x2f] # 0x40',
      'jl 0x6',
      'jmp 0x0',
    ]);
    expect([...code.subarray(0x40)]).toEqual([7, 0, 0, 0]);
  });

  test('writes an entry that restores what System V preserves', () => {
    const lines = disassemble(entryCode());
    const named = (op) => lines.filter((line) => line.startsWith(op)).map((line) => line.split(' ')[1]);
    expect(named('push')).toEqual(['rbx', 'rbp', 'r12', 'r13', 'r14', 'r15']);
    expect(named('pop')).toEqual(named('push').reverse());
    expect(lines.slice(-2)).toEqual(['vzeroupper', 'ret']);
  });
});
