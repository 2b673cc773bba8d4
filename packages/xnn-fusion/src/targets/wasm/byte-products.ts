// Relaxed SIMD multiplies signed bytes by bytes of 7 bits, and leaves it to the engine what the eighth bit means. An
// engine always gives the same answer. On x86 it takes those bytes as unsigned, which makes the instruction `maddBytes`.
import { types, WasmWriter } from './module.js';

const SIGNED = [-3, 5];
const UNSIGNED = [255, 200];

/** A module whose `run()` gives the first sum of two products. */
function probeModule(): Uint8Array {
  const module = new WasmWriter();
  const section = (id: number, fill: (w: WasmWriter) => void): void => {
    module.byte(id);
    module.sized(fill);
  };
  module.bytes([0, 0x61, 0x73, 0x6d, 1, 0, 0, 0]);
  section(1, (w) => w.bytes([1, 0x60, 0, 1, types.int]));
  section(3, (w) => w.bytes([1, 0]));
  section(7, (w) => {
    w.byte(1);
    w.name('run');
    w.bytes([0, 0]);
  });
  section(10, (code) => {
    code.byte(1);
    code.sized((w) => {
      w.byte(0); // no locals
      for (const pair of [SIGNED, UNSIGNED]) {
        w.simd('v128.const');
        w.bytes(Uint8Array.from({ length: 16 }, (_, i) => pair[i] ?? 0));
      }
      w.simd('i16x8.relaxed_dot_i8x16_i7x16_s');
      w.simd('i32x4.extract_lane');
      w.byte(0);
      w.op('end');
    });
  });
  return module.finish();
}

/** Whether this engine multiplies signed bytes by unsigned ones. */
export function multipliesUnsignedBytes(): boolean {
  try {
    const run = new WebAssembly.Instance(new WebAssembly.Module(probeModule()), {}).exports.run as () => number;
    return run() === SIGNED[0] * UNSIGNED[0] + SIGNED[1] * UNSIGNED[1];
  } catch {
    // It has no relaxed SIMD, or may compile nothing at all, which the heap reports.
    return false;
  }
}
