// The native targets, and the code that they need in the heap before any kernel can run.
import type { Machine } from '../ir/instructions.js';
import { CODE_END, ENTRY_ADDRESS, PROBE_ADDRESS } from '../runtime/fixed-addresses.js';
import { getHeap } from '../runtime/heap.js';
import { loadSystem } from '../runtime/system/load.js';
import type { System } from '../runtime/system/system.js';
import * as arm64Entry from './arm64/entry.js';
import { lowerToArm64 } from './arm64/lower.js';
import { Arm64Routine } from './arm64/routine.js';
import { type CpuCode, fixedCode } from './routines/fixed-code.js';
import { checkInChild } from './self-check.js';
import { once, type Target } from './target.js';
import { isIntel, type Probe, readFeatures } from './x64/cpu.js';
import * as x64Entry from './x64/entry.js';
import { lowerToX64 } from './x64/lower.js';
import { X64Routine } from './x64/routine.js';

export function codeOfCpu(system: System): CpuCode {
  if (system.armFeatures) {
    const { hasAtomics } = system.armFeatures;
    return {
      entry: arm64Entry.entryCode(),
      outerEntry: arm64Entry.outerEntryCode(),
      newRoutine: () => new Arm64Routine(hasAtomics),
    };
  }
  const convention = process.platform === 'win32' ? 'windows' : 'system-v';
  return {
    entry: x64Entry.entryCode(),
    outerEntry: x64Entry.outerEntryCode(convention),
    probe: x64Entry.probeCode(convention),
    newRoutine: () => new X64Routine(),
  };
}

/** Puts the fixed code in the heap and gives the system, or tells why native code cannot run. */
const startNative = once((): System | string => {
  const system = loadSystem();
  if (typeof system === 'string') return system;
  const cpu = codeOfCpu(system);
  const failure = system.isUntested && checkInChild(cpu, nativeTargets[system.armFeatures ? 'neon' : 'avx2']);
  if (failure) return failure;
  const heap = getHeap();
  heap.useSystem(system);
  heap.bytes(ENTRY_ADDRESS, CODE_END).set(fixedCode(cpu, system));
  return heap.seal(ENTRY_ADDRESS, CODE_END) ? system : 'the system refuses executable memory';
});

const x64Probe = once((): Probe => {
  const probe = (startNative() as System).functionAt(getHeap().bytes(PROBE_ADDRESS, 1), ['int32', 'void *', 'int32']);
  return (leaf, subleaf = 0) => {
    const registers = new Uint32Array(new ArrayBuffer(16));
    probe(leaf, registers, subleaf);
    return registers;
  };
});

const x64Features = once(() => readFeatures(x64Probe()));

function obstacleTo(arch: 'x64' | 'arm64'): string | undefined {
  const system = startNative();
  if (typeof system === 'string') return system;
  return process.arch === arch ? undefined : `this CPU is ${process.arch}`;
}

function x64(name: 'avx2' | 'avx512', needs: string): Target {
  const isWide = name === 'avx512';
  const machine: Machine = {
    name,
    lanes: isWide ? 16 : 8,
    registers: isWide ? 32 : 16,
    unroll: 4,
    pipes: 2,
    latency: 4,
    foldsSplats: isWide,
    multipliesByLane: false,
    hasLdexp: isWide,
    hasDots: false,
    hasMaddBytes: true,
    hasPermute: true,
    widensF16: true,
    storesNarrow: isWide,
    likesManyStreams: false,
  };
  return {
    machine,
    engine: 'native',
    arch: 'x64',
    obstacle: () => obstacleTo('x64') ?? (x64Features()[name] ? undefined : `this CPU or system lacks ${needs}`),
    hasDots: () => x64Features()[name]?.hasVnni === true,
    likesManyStreams: once(() => isIntel(x64Probe())),
    lower: (kernel) => lowerToX64(kernel, machine),
  };
}

/** Neoverse V1 and V2 and Apple's cores have four pipes. Tiles that fill those fill the two of other cores as well. */
const neon: Target = {
  machine: {
    name: 'neon',
    lanes: 4,
    registers: 31,
    unroll: 4,
    pipes: 4,
    latency: 4,
    foldsSplats: false,
    multipliesByLane: true,
    hasLdexp: false,
    hasDots: false,
    hasMaddBytes: false,
    hasPermute: false,
    widensF16: true,
    storesNarrow: false,
    likesManyStreams: false,
  },
  engine: 'native',
  arch: 'arm64',
  obstacle: () => obstacleTo('arm64'),
  hasDots: () => (startNative() as System).armFeatures?.hasDotProduct === true,
  lower: lowerToArm64,
};

/** Best first. */
export const nativeTargets: Record<'avx512' | 'avx2' | 'neon', Target> = {
  avx512: x64('avx512', 'AVX-512'),
  avx2: x64('avx2', 'AVX2 with FMA'),
  neon,
};
