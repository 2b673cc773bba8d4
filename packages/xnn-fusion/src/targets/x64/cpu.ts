/** Gives eax, ebx, ecx and edx after CPUID, or after XGETBV for the leaf -1. */
export type Probe = (leaf: number) => ArrayLike<number>;

const has = (word: number, ...bits: number[]): boolean => bits.every((bit) => (word >>> bit) & 1);

/** Which vector extensions the CPU has and the system saves across a context switch. */
export function readFeatures(probe: Probe): { avx2: boolean; avx512: boolean } {
  const [FMA, OSXSAVE, AVX] = [12, 27, 28];
  const [AVX2, AVX512F, AVX512DQ, AVX512BW, AVX512VL] = [5, 16, 17, 30, 31];
  // XGETBV faults without OSXSAVE, so that is tested first.
  if (probe(0)[0] < 7 || !has(probe(1)[2], FMA, OSXSAVE, AVX)) return { avx2: false, avx512: false };
  const saved = probe(-1)[0];
  const extended = probe(7)[1];
  const avx2 = has(saved, 1, 2) && has(extended, AVX2);
  return { avx2, avx512: avx2 && has(saved, 5, 6, 7) && has(extended, AVX512F, AVX512DQ, AVX512BW, AVX512VL) };
}
