// The native targets, and the code that they need in the heap before any kernel can run.
import type { Machine } from '../ir/instructions.js';
import { CODE_END, ENTRY_ADDRESS, PROBE_ADDRESS } from '../runtime/fixed-addresses.js';
import { getHeap } from '../runtime/heap.js';
import { loadSystem } from '../runtime/system/load.js';
import { once, type Target } from './target.js';
import { type Features, readFeatures } from './x64/cpu.js';
import { fixedCode } from './x64/fixed-code.js';
import { lowerToX64 } from './x64/lower.js';

/** Puts the entry code in the heap and asks the CPU what it has, or tells why native code cannot run. */
const nativeFeatures = once(() => {
  const system = loadSystem();
  if (typeof system === 'string') return system;
  const heap = getHeap();
  heap.useSystem(system);
  heap.bytes(ENTRY_ADDRESS, CODE_END).set(fixedCode());
  if (!heap.seal(ENTRY_ADDRESS, CODE_END)) return 'the system refuses executable memory';
  const probe = system.functionAt(heap.bytes(PROBE_ADDRESS, 1), ['int32', 'void *', 'int32']);
  return readFeatures((leaf, subleaf = 0) => {
    const registers = new Uint32Array(new ArrayBuffer(16));
    probe(leaf, registers, subleaf);
    return registers;
  });
});

function x64(given: Omit<Machine, 'hasDots' | 'isX64'> & { name: 'avx2' | 'avx512' }, needs: string): Target {
  const machine = { ...given, hasDots: false, isX64: true };
  return {
    machine,
    engine: 'native',
    obstacle() {
      const features = nativeFeatures();
      if (typeof features === 'string') return features;
      return features[machine.name] ? undefined : `this CPU or system lacks ${needs}`;
    },
    hasDots: () => (nativeFeatures() as Features)[machine.name]?.hasVnni === true,
    lower: (kernel) => lowerToX64(kernel, machine),
  };
}

/** Best first. */
export const nativeTargets = {
  avx512: x64(
    { name: 'avx512', lanes: 16, registers: 32, unroll: 4, foldsSplats: true, hasLdexp: true, storesNarrow: true },
    'AVX-512',
  ),
  avx2: x64(
    { name: 'avx2', lanes: 8, registers: 16, unroll: 4, foldsSplats: false, hasLdexp: false, storesNarrow: false },
    'AVX2 with FMA',
  ),
};
