/** Numbers from 0 up to 1, the same for the same seed. */
export function seeded(seed: number): () => number {
  const state = Uint32Array.of(seed);
  return () => {
    state[0] = Math.imul(state[0], 1664525) + 1013904223;
    return state[0] / 2 ** 32;
  };
}

/** Floats from -1 up to 1. */
export function randomFloats(length: number, seed: number): Float32Array {
  const next = seeded(seed);
  const floats = new Float32Array(length);
  for (let i = 0; i < length; i++) floats[i] = 2 * next() - 1;
  return floats;
}
