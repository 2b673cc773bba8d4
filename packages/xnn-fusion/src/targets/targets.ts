import { HeddleError } from '@heddle/types';
import type { Machine } from '../ir/instructions.js';
import { KernelBuilder } from '../ir/kernel-builder.js';
import { nativeTargets } from './native.js';
import { once, type Target } from './target.js';
import { multipliesUnsignedBytes } from './wasm/byte-products.js';
import { lowerToWasm } from './wasm/lower.js';

/** An instruction set that kernels can be compiled to. */
export type TargetName = 'avx512' | 'avx2' | 'neon' | 'wasm';

/** A chosen target, and why it was chosen. */
export interface TargetChoice {
  readonly name: TargetName;
  readonly reason: string;
}

export type { Target };

/** V8 keeps 4 of x86's 16 vector registers from a kernel, and spills if the inner loop is unrolled. */
const wasm: Machine = {
  name: 'wasm',
  lanes: 4,
  registers: 12,
  unroll: 1,
  pipes: 2,
  latency: 4,
  foldsSplats: true,
  multipliesByLane: false,
  hasLdexp: false,
  hasDots: false,
  hasMaddBytes: false,
  hasPermute: false,
  widensF16: false,
  storesNarrow: false,
  likesManyStreams: false,
};

const hasRelaxedSimd = once(() => {
  const k = new KernelBuilder(wasm);
  k.fma(1, 1, 1);
  return WebAssembly.validate(lowerToWasm(k, true));
});

/** Best first. These use no optional extension; `targetNamed` adds those that the CPU has. */
export const targets: Record<TargetName, Target> = {
  ...nativeTargets,
  wasm: {
    machine: wasm,
    engine: 'wasm',
    obstacle: () => undefined,
    hasMaddBytes: once(multipliesUnsignedBytes),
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
    const passed = names.slice(0, names.indexOf(best));
    const better =
      passed.findLast((each) => targets[each].arch === process.arch) ?? (best === 'wasm' ? passed[0] : undefined);
    const reason = (better && targets[better].obstacle()) ?? 'the widest vectors that this CPU has';
    if (best === 'wasm' && better) warnOfFallback(reason);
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

/** An available target, fitted to this CPU. It has dot products of bytes if the CPU does and `HEDDLE_VNNI` is not `0`. */
export function targetNamed(name: TargetName): Target {
  const target = targets[name];
  const machine: Machine = {
    ...target.machine,
    hasMaddBytes: target.hasMaddBytes?.() ?? target.machine.hasMaddBytes,
    hasDots: target.hasDots?.() === true && process.env.HEDDLE_VNNI !== '0',
    likesManyStreams: target.likesManyStreams?.() === true,
  };
  return { ...target, machine };
}
