/** How one vector instruction is encoded. The VEX and EVEX forms share all of it. */
export interface Encoding {
  /** The opcode map: 1 is 0F, 2 is 0F38 and 3 is 0F3A. */
  readonly map: 1 | 2 | 3;
  /** The implied prefix: 0 is none, 1 is 66, 2 is F3 and 3 is F2. */
  readonly prefix: 0 | 1 | 2 | 3;
  readonly opcode: number;
  /** How much of memory it touches, if not a whole vector. EVEX counts short displacements in this unit. */
  readonly touches: 'vector' | 'half' | 'quarter' | 'element';
}

const of = (
  map: Encoding['map'],
  prefix: Encoding['prefix'],
  opcode: number,
  touches: Encoding['touches'] = 'vector',
): Encoding => ({ map, prefix, opcode, touches });

/** By mnemonic. A name that ends in `Store` is the form that writes to memory. */
export const vectorEncodings = {
  vmovups: of(1, 0, 0x10),
  vmovupsStore: of(1, 0, 0x11),
  vmovssStore: of(1, 2, 0x11, 'element'),
  /** The low 8 bytes. */
  vmovlpsStore: of(1, 0, 0x13),
  vbroadcastss: of(2, 1, 0x18, 'element'),
  vaddps: of(1, 0, 0x58),
  vsubps: of(1, 0, 0x5c),
  vmulps: of(1, 0, 0x59),
  vdivps: of(1, 0, 0x5e),
  vminps: of(1, 0, 0x5d),
  vmaxps: of(1, 0, 0x5f),
  vsqrtps: of(1, 0, 0x51),
  vcmpps: of(1, 0, 0xc2),
  /** vrndscaleps under EVEX. */
  vroundps: of(3, 1, 0x08),
  vscalefps: of(2, 1, 0x2c),
  vfmadd132ps: of(2, 1, 0x98),
  vfmadd213ps: of(2, 1, 0xa8),
  vfmadd231ps: of(2, 1, 0xb8),
  vcvtdq2ps: of(1, 0, 0x5b),
  vcvttps2dq: of(1, 2, 0x5b),
  vandps: of(1, 0, 0x54),
  vorps: of(1, 0, 0x56),
  vxorps: of(1, 0, 0x57),
  vpaddd: of(1, 1, 0xfe),
  vpsubd: of(1, 1, 0xfa),
  vpmulld: of(2, 1, 0x40),
  vpmaddwd: of(1, 1, 0xf5),
  vpmaddubsw: of(2, 1, 0x04),
  vpdpbusd: of(2, 1, 0x50),
  vpdpwssd: of(2, 1, 0x52),
  vpshufb: of(2, 1, 0x00),
  vpermps: of(2, 1, 0x16),
  vpminsd: of(2, 1, 0x39),
  vpmaxsd: of(2, 1, 0x3d),
  vpcmpeqd: of(1, 1, 0x76),
  vpcmpgtd: of(1, 1, 0x66),
  /** vpsrld, vpsrad and vpslld by a constant: the register field is 2, 4 or 6. */
  vpshiftd: of(1, 1, 0x72),
  vpmovsxbd: of(2, 1, 0x21, 'quarter'),
  vpmovzxbd: of(2, 1, 0x31, 'quarter'),
  vpmovsxwd: of(2, 1, 0x23, 'half'),
  vpmovzxwd: of(2, 1, 0x33, 'half'),
  vpmovsxbw: of(2, 1, 0x20, 'half'),
  vcvtph2ps: of(2, 1, 0x13, 'half'),
  vpmovdbStore: of(2, 2, 0x31, 'quarter'),
  vpmovdwStore: of(2, 2, 0x33, 'half'),
  vpermilps: of(3, 1, 0x04),
  vperm2f128: of(3, 1, 0x06),
  vshuff32x4: of(3, 1, 0x23),
  vblendvps: of(3, 1, 0x4a),
  vblendmps: of(2, 1, 0x65),
  vpmovm2d: of(2, 2, 0x38),
  vpmovd2m: of(2, 2, 0x39),
  vgatherdps: of(2, 1, 0x92, 'element'),
  /** From a general register. */
  kmovw: of(1, 0, 0x92),
  /** To a general register. */
  kmovwOut: of(1, 0, 0x93),
  vmovmskps: of(1, 0, 0x50),
} satisfies Record<string, Encoding>;

export type Mnemonic = keyof typeof vectorEncodings;

/** The instructions that take no operands. */
export const plainEncodings = {
  ret: [0xc3],
  vzeroupper: [0xc5, 0xf8, 0x77],
  cpuid: [0x0f, 0xa2],
  xgetbv: [0x0f, 0x01, 0xd0],
  pause: [0xf3, 0x90],
  rdtsc: [0x0f, 0x31],
  syscall: [0x0f, 0x05],
};

/** The number of each arithmetic instruction in its opcode group. */
export const arithmetic = { add: 0, and: 4, sub: 5, cmp: 7 } as const;

/** Condition codes. Flipping the lowest bit negates one. */
export const conditions = { below: 2, eq: 4, ne: 5, lt: 12, ge: 13, le: 14, gt: 15 } as const;

export const [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, , r12, r13, r14, r15] = Array(16).keys();
