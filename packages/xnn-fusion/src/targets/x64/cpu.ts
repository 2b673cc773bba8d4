/** Gives eax, ebx, ecx and edx after CPUID, or after XGETBV for the leaf -1. */
export type Probe = (leaf: number, subleaf?: number) => ArrayLike<number>;

/** Whether each width of vector can be used, and whether it has VNNI's dot products. */
export type Features = Record<'avx2' | 'avx512', { readonly hasVnni: boolean } | undefined>;

const has = (word: number, ...bits: number[]): boolean => bits.every((bit) => (word >>> bit) & 1);

/** Which vector extensions the CPU has and the system saves across a context switch. */
export function readFeatures(probe: Probe): Features {
  const FMA = 12;
  const OSXSAVE = 27;
  const AVX = 28;
  const F16C = 29;
  const AVX2 = 5;
  const AVX512F = 16;
  const AVX512DQ = 17;
  const AVX512BW = 30;
  const AVX512VL = 31;
  const AVX_VNNI = 4;
  const AVX512_VNNI = 11;
  // XGETBV faults without OSXSAVE, so that is tested first.
  if (probe(0)[0] < 7 || !has(probe(1)[2], FMA, OSXSAVE, AVX, F16C)) return { avx2: undefined, avx512: undefined };
  const [saved, extended] = [probe(-1)[0], probe(7)];
  const avx2 = has(saved, 1, 2) && has(extended[1], AVX2);
  const avx512 = avx2 && has(saved, 5, 6, 7) && has(extended[1], AVX512F, AVX512DQ, AVX512BW, AVX512VL);
  return {
    avx2: avx2 ? { hasVnni: extended[0] >= 1 && has(probe(7, 1)[0], AVX_VNNI) } : undefined,
    avx512: avx512 ? { hasVnni: has(extended[2], AVX512_VNNI) } : undefined,
  };
}

/** The first four letters of Intel's name in CPUID, "Genu". */
const INTEL = 0x756e6547;

export const isIntel = (probe: Probe): boolean => probe(0)[1] === INTEL;
