import { HeddleError } from '@heddle/types';
import type { Kernel, Machine } from '../ir/instructions.js';
import { KernelBuilder } from '../ir/kernel-builder.js';
import { CODE_END, ENTRY_ADDRESS, PROBE_ADDRESS } from '../runtime/fixed-addresses.js';
import { getHeap } from '../runtime/heap.js';
import { loadSystem } from '../runtime/linux.js';
import type { Engine } from '../runtime/program.js';
import { lowerToWasm } from './wasm/lower.js';
import { type Features, readFeatures } from './x64/cpu.js';
import { fixedCode } from './x64/fixed-code.js';
import { lowerToX64 } from './x64/lower.js';

/** An instruction set that kernels can be compiled to. */
export type TargetName = 'avx512' | 'avx2' | 'wasm';

/** A chosen target, and why it was chosen. */
export interface TargetChoice {
  readonly name: TargetName;
  readonly reason: string;
}

export interface Target {
  readonly machine: Machine;
  readonly engine: Engine;
  /** Why it cannot run here, if it cannot. */
  obstacle(): string | undefined;
  lower(kernel: Kernel): Uint8Array;
}

function once<T>(make: () => T): () => T {
  let made: { value: T } | undefined;
  return () => (made ??= { value: make() }).value;
}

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
      return typeof features === 'string'
        ? features
        : features[machine.name]
          ? undefined
          : `this CPU or system lacks ${needs}`;
    },
    lower: (kernel) => lowerToX64(kernel, machine),
  };
}

/** V8 keeps 4 of x86's 16 vector registers from a kernel, and spills if the inner loop is unrolled. */
const wasm: Machine = {
  name: 'wasm',
  lanes: 4,
  registers: 12,
  unroll: 1,
  foldsSplats: true,
  hasLdexp: false,
  hasDots: false,
  isX64: false,
  storesNarrow: false,
};

const hasRelaxedSimd = once(() => {
  const k = new KernelBuilder(wasm);
  k.fma(1, 1, 1);
  return WebAssembly.validate(lowerToWasm(k, true));
});

/** Best first. These use no optional extension; `targetNamed` adds those that the CPU has. */
export const targets: Record<TargetName, Target> = {
  avx512: x64(
    { name: 'avx512', lanes: 16, registers: 32, unroll: 4, foldsSplats: true, hasLdexp: true, storesNarrow: true },
    'AVX-512',
  ),
  avx2: x64(
    { name: 'avx2', lanes: 8, registers: 16, unroll: 4, foldsSplats: false, hasLdexp: false, storesNarrow: false },
    'AVX2 with FMA',
  ),
  wasm: {
    machine: wasm,
    engine: 'wasm',
    obstacle: () => undefined,
    lower: (kernel) => lowerToWasm(kernel, hasRelaxedSimd()),
  },
};

/** Where kernels go whose types or functions no vector has, whatever the rest of their program is compiled to. */
export const scalarTarget: Target = {
  machine: { ...wasm, name: 'scalar', lanes: 1 },
  engine: 'wasm',
  obstacle: () => undefined,
  lower: (kernel) => lowerToWasm(kernel, false),
};

const names = Object.keys(targets) as TargetName[];

/** The targets that can run here, best first. */
export const availableTargets = (): TargetName[] => names.filter((name) => targets[name].obstacle() === undefined);

let hasWarned = false;

function warnOfFallback(reason: string): void {
  if (hasWarned) return;
  hasWarned = true;
  process.emitWarning(
    `Heddle runs on WebAssembly, which is slower than native code, because ${reason}. Set HEDDLE_TARGET=wasm to accept that.`,
    { code: 'HEDDLE_FALLBACK' },
  );
}

/** The target with this name, or else the one that `HEDDLE_TARGET` names, or else the best that can run here. */
export function selectTarget(requested?: string): TargetChoice {
  const name = (requested ?? (process.env.HEDDLE_TARGET || undefined)) as TargetName | undefined;
  if (name === undefined) {
    const [best] = availableTargets();
    const better = names[names.indexOf(best) - 1] as TargetName | undefined;
    const reason = (better && targets[better].obstacle()) ?? 'the widest vectors that this CPU has';
    if (best === 'wasm') warnOfFallback(reason);
    return { name: best, reason };
  }
  const source = requested === undefined ? 'HEDDLE_TARGET' : 'the target option';
  if (!names.includes(name))
    throw new HeddleError(
      'INVALID_ARGUMENT',
      `${source} is "${name}". This machine can run ${availableTargets().join(', ')}.`,
    );
  const obstacle = targets[name].obstacle();
  if (obstacle) throw new HeddleError('UNAVAILABLE', `${source} asks for ${name}, but ${obstacle}.`);
  return { name, reason: `set by ${source}` };
}

/** An available target, with VNNI if the CPU has that and `HEDDLE_VNNI` is not `0`. */
export function targetNamed(name: TargetName): Target {
  const target = targets[name];
  const features = name !== 'wasm' && (nativeFeatures() as Features)[name];
  const usesVnni = features && features.hasVnni && process.env.HEDDLE_VNNI !== '0';
  return usesVnni ? { ...target, machine: { ...target.machine, hasDots: true } } : target;
}
