// Encodes a chain as a *script*: a flat list of kernel calls for each band, which machine code can follow
// (`targets/routines/chain-runner.ts`). It must make the same calls as `runBands` in `chain.ts`.
//
// A script starts with the 32-bit offset of each band's calls. Each call is followed by its arguments, and a call
// without arguments ends the band.
import { type ChainStep, SLIDE_BYTES, Slot, slotOffset } from './program.js';

/** Byte offsets among the arguments of the kernel that runs a band. */
export const ChainArgument = { workspaces: 0, threadBytes: 8, threads: 16, bands: 24, frame: 32, script: 40 } as const;

/**
 * Byte offsets in a call. A thread that ran the band before has the halo in its windows already, and starts at the item
 * `beginGoingOn`. Any other starts at `beginAfresh`.
 */
export const ScriptCall = { count: 0, code: 4, beginAfresh: 8, beginGoingOn: 12, end: 16, bytes: 24 } as const;

/**
 * Byte offsets in an argument. Its value is `constant`, plus the double at the offset `slot` of the run's frame, plus
 * the address of the thread's workspace if `isInWorkspace` is set.
 */
export const ScriptValue = { constant: 0, slot: 8, isInWorkspace: 12, bytes: 16 } as const;

export function encodeChain({ items: bands, kernels, windows, slide }: ChainStep): Uint8Array {
  const values = kernels.reduce(
    (sum, kernel) => sum + kernel.operands.length / 2 + kernel.literals.length,
    2 * windows.length,
  );
  const bandBytes = ScriptCall.bytes * (windows.length + kernels.length + 1) + ScriptValue.bytes * values;
  let at = 8 * Math.ceil((4 * bands) / 8);
  const words = new Uint32Array((at + bands * bandBytes) / 4);
  const doubles = new Float64Array(words.buffer);

  const addCall = (code: number, count: number, afresh: number, goingOn: number, end: number): void => {
    words[(at + ScriptCall.count) / 4] = count;
    words[(at + ScriptCall.code) / 4] = code;
    words[(at + ScriptCall.beginAfresh) / 4] = afresh;
    words[(at + ScriptCall.beginGoingOn) / 4] = goingOn;
    words[(at + ScriptCall.end) / 4] = end;
    at += ScriptCall.bytes;
  };
  /** Adds an argument that is `constant` past the base in `slot`. A negative slot means the thread's workspace. */
  const addValue = (slot: number, constant: number): void => {
    doubles[(at + ScriptValue.constant) / 8] = constant;
    words[(at + ScriptValue.slot) / 4] = slotOffset(slot < 0 ? Slot.absolute : slot);
    words[(at + ScriptValue.isInWorkspace) / 4] = Number(slot < 0);
    at += ScriptValue.bytes;
  };

  for (let band = 0; band < bands; band++) {
    const range = 2 * band;
    words[band] = at;
    for (const { offset, bytes } of band > 0 ? windows : []) {
      const [shift, kept] = [bytes[range] - bytes[range - 2], bytes[range - 1] - bytes[range]];
      if (shift === 0 || kept <= 0) continue;
      const pieces = Math.ceil(kept / SLIDE_BYTES);
      addCall(slide, 2, pieces, 0, pieces);
      addValue(-1, offset + shift);
      addValue(-1, offset);
    }
    for (const { code, operands, items, literals } of kernels) {
      addCall(code, operands.length / 2 + literals.length, items[range], items[range - 1] ?? 0, items[range + 1]);
      for (let i = 0; i < operands.length; i += 2) {
        const window = operands[i] < 0 ? windows[~operands[i]] : undefined;
        addValue(operands[i], operands[i + 1] + (window ? window.offset - window.bytes[range] : 0));
      }
      for (const literal of literals) addValue(Slot.absolute, literal);
    }
    addCall(0, 0, 0, 0, 0);
  }
  return new Uint8Array(words.buffer, 0, at);
}
