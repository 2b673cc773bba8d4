/** A small seeded generator, so that a failure names the seed that repeats it. */
export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  const int = (low, high) => low + Math.floor(next() * (high - low + 1));
  const list = (length, make) => Array.from({ length }, (_, i) => make(i));
  return {
    next,
    int,
    list,
    chance: (p) => next() < p,
    pick: (items) => items[int(0, items.length - 1)],
    shuffle: (items) =>
      items
        .map((item) => [next(), item])
        .sort((a, b) => a[0] - b[0])
        .map((pair) => pair[1]),
    floats: (length) => Float32Array.from({ length }, () => next() * 2 - 1),
  };
}

export const sizeOf = (shape) => shape.reduce((a, b) => a * b, 1);
