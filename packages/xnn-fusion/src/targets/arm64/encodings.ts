// Each table gives an instruction's word with zeros in the fields of its operands. The keys are GNU as's mnemonics.

/** `op d, n, m` on 64-bit registers. */
export const generalEncodings = {
  add: 0x8b000000,
  sub: 0xcb000000,
  mul: 0x9b007c00,
  udiv: 0x9ac00800,
  bic: 0x8a200000,
  lsl: 0x9ac02000,
};

/** `op d, n, m` on four 32-bit lanes, or on 16 bytes for the bitwise ones and `tbl`. */
export const binaryEncodings = {
  fadd: 0x4e20d400,
  fsub: 0x4ea0d400,
  fmul: 0x6e20dc00,
  fdiv: 0x6e20fc00,
  fmla: 0x4e20cc00,
  fcmeq: 0x4e20e400,
  fcmge: 0x6e20e400,
  fcmgt: 0x6ea0e400,
  add: 0x4ea08400,
  sub: 0x6ea08400,
  mul: 0x4ea09c00,
  smin: 0x4ea06c00,
  smax: 0x4ea06400,
  cmeq: 0x6ea08c00,
  cmgt: 0x4ea03400,
  addp: 0x4ea0bc00,
  /** Of the low four 16-bit elements, and of the high four. */
  smull: 0x0e60c000,
  smull2: 0x4e60c000,
  and: 0x4e201c00,
  orr: 0x4ea01c00,
  eor: 0x6e201c00,
  bsl: 0x6e601c00,
  bit: 0x6ea01c00,
  bif: 0x6ee01c00,
  tbl: 0x4e000000,
  /** With 8 for its immediate, which puts the high half of `n` before the low half of `m`. */
  ext: 0x6e004000,
};

/** `op d, n`. A name with a dot tells the type of the source's elements. */
export const unaryEncodings = {
  fsqrt: 0x6ea1f800,
  frintn: 0x4e218800,
  frintm: 0x4e219800,
  frintp: 0x4ea18800,
  frintz: 0x4ea19800,
  scvtf: 0x4e21d800,
  fcvtzs: 0x4ea1b800,
  rev64: 0x4ea00800,
  mvn: 0x6e205800,
  umaxv: 0x6eb0a800,
  fcvtl: 0x0e217800,
  'sxtl.b': 0x0f08a400,
  'uxtl.b': 0x2f08a400,
  'sxtl.h': 0x0f10a400,
  'uxtl.h': 0x2f10a400,
  /** From the low half of a general register. */
  dup: 0x4e040c00,
  /** From the address in a general register, to every lane. */
  ld1r: 0x4d40c800,
  /** From a double, to a general register. */
  'fcvtzs.d': 0x9e780000,
};

/** `op d, n, m[lane]`. */
export const laneEncodings = { fmla: 0x4f801000, sdot: 0x4f80e000 };

export const shiftEncodings = { shl: 0x4f005400, ushr: 0x6f000400, sshr: 0x4f000400 };

/**
 * Loads and stores in the form with a signed offset of 9 bits, each with the bytes that it moves. The letter after the
 * dot is that of the register.
 */
export const accessEncodings = {
  'ldr.x': [0xf8400000, 8],
  'ldr.w': [0xb8400000, 4],
  'ldrb.w': [0x38400000, 1],
  'ldrsw.x': [0xb8800000, 4],
  'str.x': [0xf8000000, 8],
  'str.w': [0xb8000000, 4],
  'strb.w': [0x38000000, 1],
  'ldr.q': [0x3cc00000, 16],
  'ldr.d': [0xfc400000, 8],
  'ldr.s': [0xbc400000, 4],
  'str.q': [0x3c800000, 16],
  'str.d': [0xfc000000, 8],
  'str.s': [0xbc000000, 4],
  'str.h': [0x7c000000, 2],
  'str.b': [0x3c000000, 1],
  /** Its register field says what to prefetch for. */
  prfm: [0xf8800000, 8],
} as const;

export type Access = keyof typeof accessEncodings;

/** The register field of `prfm` for a load, into the second-level cache. */
export const PLDL2KEEP = 2;

/** `op s, t, [n]`. `ldxr` has no `s`. */
export const atomicEncodings = { ldaddal: 0xf8e00000, ldxr: 0xc85f7c00, stlxr: 0xc800fc00 };

/** `mrs d, name`: the clock, and its ticks in a second. */
export const systemRegisters = { cntvct_el0: 0xd53be040, cntfrq_el0: 0xd53be000 };

export const plainEncodings = { ret: 0xd65f03c0, isb: 0xd5033fdf, 'dmb ish': 0xd5033bbf, 'svc 0': 0xd4000001 };

/** Condition codes. Flipping the lowest bit negates one. */
export const conditions = { eq: 0, ne: 1, below: 3, ge: 10, lt: 11, le: 13 } as const;

/** The assembler overwrites these two whenever a number or an offset does not fit its instruction. */
export const SCRATCH = 16;
export const SECOND_SCRATCH = 17;
export const FRAME_POINTER = 29;
/** As the base of an address, and in `addNumber`. */
export const SP = 31;
