import { ByteWriter } from '../common/byte-writer.js';

export const types = { int: 0x7f, vector: 0x7b, double: 0x7c, long: 0x7e, none: 0x40 } as const;

// prettier-ignore
export const opcodes = {
  loop: 0x03, if: 0x04, else: 0x05, end: 0x0b, br_if: 0x0d, call: 0x10, select: 0x1b,
  'local.get': 0x20, 'local.set': 0x21, 'local.tee': 0x22,
  'i32.load': 0x28, 'i32.store': 0x36, 'i32.const': 0x41,
  'i32.eq': 0x46, 'i32.ne': 0x47, 'i32.lt_s': 0x48, 'i32.lt_u': 0x49, 'i32.ge_s': 0x4e,
  'i32.add': 0x6a, 'i32.mul': 0x6c, 'i32.div_u': 0x6e,
} as const;

/** The instructions that follow the SIMD prefix. */
// prettier-ignore
const simdOpcodes = {
  'v128.load': 0, 'v128.load8x8_s': 1, 'v128.load8x8_u': 2, 'v128.load16x4_s': 3, 'v128.load16x4_u': 4,
  'v128.load32_splat': 9, 'v128.store': 11, 'v128.const': 12, 'i8x16.shuffle': 13,
  'i32x4.splat': 17, 'i32x4.extract_lane': 27,
  'i32x4.eq': 55, 'i32x4.gt_s': 59, 'f32x4.eq': 65, 'f32x4.ne': 66, 'f32x4.lt': 67, 'f32x4.le': 69,
  'v128.and': 78, 'v128.or': 80, 'v128.xor': 81, 'v128.bitselect': 82, 'v128.any_true': 83,
  'v128.load32_lane': 86, 'v128.store8_lane': 88, 'v128.store16_lane': 89, 'v128.store32_lane': 90,
  'f32x4.ceil': 103, 'f32x4.floor': 104, 'f32x4.trunc': 105, 'f32x4.nearest': 106,
  'i32x4.extend_low_i16x8_s': 167, 'i32x4.shl': 171, 'i32x4.shr_s': 172, 'i32x4.shr_u': 173,
  'i32x4.add': 174, 'i32x4.sub': 177, 'i32x4.mul': 181, 'i32x4.min_s': 182, 'i32x4.max_s': 184,
  'f32x4.sqrt': 227, 'f32x4.add': 228, 'f32x4.sub': 229, 'f32x4.mul': 230, 'f32x4.div': 231,
  'f32x4.pmin': 234, 'f32x4.pmax': 235, 'i32x4.trunc_sat_f32x4_s': 248, 'f32x4.convert_i32x4_s': 250,
  'i8x16.swizzle': 14, 'i32x4.dot_i16x8_s': 186, 'f32x4.relaxed_madd': 261, 'i16x8.relaxed_dot_i8x16_i7x16_s': 274,
} as const;

export type SimdOpcode = keyof typeof simdOpcodes;

export class WasmWriter extends ByteWriter {
  unsigned(value: number): void {
    for (; value > 127; value >>>= 7) this.byte(value | 128);
    this.byte(value);
  }

  op(name: keyof typeof opcodes, index?: number): void {
    this.byte(opcodes[name]);
    if (index !== undefined) this.unsigned(index);
  }

  simd(name: SimdOpcode): void {
    this.byte(0xfd);
    this.unsigned(simdOpcodes[name]);
  }

  constant(value: number): void {
    this.op('i32.const');
    for (value |= 0; value < -64 || value > 63; value >>= 7) this.byte(value | 128);
    this.byte(value & 127);
  }

  /** Writes what `fill` writes, after its length. */
  sized(fill: (inner: WasmWriter) => void): void {
    const inner = new WasmWriter();
    fill(inner);
    this.unsigned(inner.length);
    this.bytes(inner.finish());
  }

  name(text: string): void {
    this.sized((inner) => inner.bytes(new TextEncoder().encode(text)));
  }
}

/**
 * A module that imports the shared `env.memory` and exports `run(arguments, begin, end)`. `writeItem` writes the locals
 * and code of `item(arguments, index)`. That is a function of its own because V8 optimises a function only for later
 * calls, never one that is running.
 * @param imports The functions of two doubles that it takes from `env`. They are its first functions.
 */
export function kernelModule(writeItem: (w: WasmWriter) => void, imports: readonly string[]): Uint8Array {
  const module = new WasmWriter();
  const section = (id: number, fill: (w: WasmWriter) => void): void => {
    module.byte(id);
    module.sized(fill);
  };
  const signature = (parameters: number): number[] => [
    0x60,
    parameters,
    ...Array<number>(parameters).fill(types.int),
    0,
  ];
  module.bytes([0, 0x61, 0x73, 0x6d, 1, 0, 0, 0]);
  section(1, (w) =>
    w.bytes([3, ...signature(2), ...signature(3), 0x60, 2, types.double, types.double, 1, types.double]),
  );
  section(2, (w) => {
    w.byte(1 + imports.length);
    for (const name of imports) {
      w.name('env');
      w.name(name);
      w.bytes([0, 2]); // a function of the third type
    }
    w.name('env');
    w.name('memory');
    w.bytes([2, 3, 1]); // a memory; shared, with a maximum; at least one page
    w.unsigned(65536);
  });
  section(3, (w) => w.bytes([2, 0, 1]));
  section(7, (w) => {
    w.byte(1);
    w.name('run');
    w.bytes([0, imports.length + 1]);
  });
  section(10, (code) => {
    code.byte(2);
    code.sized(writeItem);
    code.sized((w) => {
      w.byte(0);
      w.op('loop', types.none);
      w.op('local.get', 0);
      w.op('local.get', 1);
      w.op('call', imports.length);
      w.op('local.get', 1);
      w.constant(1);
      w.op('i32.add');
      w.op('local.tee', 1);
      w.op('local.get', 2);
      w.op('i32.lt_s');
      w.op('br_if', 0);
      w.op('end');
      w.op('end');
    });
  });
  return module.finish();
}
