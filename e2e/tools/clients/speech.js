// Makes a recording that voice detectors take for speech: a buzz through the resonances of changing vowels.
export const RATE = 16_000;

/** The first three formants of five vowels, in hertz. */
const VOWELS = [
  [730, 1090, 2440],
  [270, 2290, 3010],
  [570, 840, 2410],
  [530, 1840, 2480],
  [300, 870, 2240],
];
const SYLLABLES_PER_SECOND = 4;
const BANDWIDTH = 90;

/** Four seconds, of which the second and third are spoken and the rest are silent. */
export function recording() {
  const samples = new Float32Array(4 * RATE);
  const resonators = VOWELS[0].map(() => [0, 0]);
  const radius = Math.exp((-Math.PI * BANDWIDTH) / RATE);
  let phase = 0;
  for (let i = 0; i < 2 * RATE; i++) {
    const seconds = i / RATE;
    const [syllable, part] = [Math.floor(seconds * SYLLABLES_PER_SECOND), (seconds * SYLLABLES_PER_SECOND) % 1];
    const [from, to] = [VOWELS[syllable % VOWELS.length], VOWELS[(syllable + 1) % VOWELS.length]];
    phase = (phase + (140 - 15 * seconds + 20 * Math.sin(9 * seconds)) / RATE) % 1;
    let value = 1 - 2 * phase;
    resonators.forEach((past, k) => {
      const formant = from[k] + (to[k] - from[k]) * part ** 2;
      const feedback = 2 * radius * Math.cos((2 * Math.PI * formant) / RATE);
      value = (1 - feedback + radius ** 2) * value + feedback * past[0] - radius ** 2 * past[1];
      [past[0], past[1]] = [value, past[0]];
    });
    samples[RATE + i] = 0.1 * value * Math.sqrt(Math.sin(Math.PI * part));
  }
  return samples;
}
