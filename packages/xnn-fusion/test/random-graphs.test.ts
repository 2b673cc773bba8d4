import { availableTargets } from '@heddle/xnn-fusion';
import { expect, test } from 'vitest';
import { runGuarded } from './support/guarded.js';
import { randomGraph } from './support/random-graph.js';
import { firstMismatch, numbersOf } from './support/reference.js';

const soakMs = Number(process.env.HEDDLE_SOAK_SECONDS ?? 0) * 1000;
const firstSeed = Number(process.env.HEDDLE_SEED ?? 0);
const GRAPHS = 600;

function check(seed) {
  const graph = randomGraph(seed);
  for (const target of availableTargets()) {
    const { outputs, explanation, isIntact } = runGuarded(graph, { ...graph.options, target, threads: 1 });
    const context = `HEDDLE_SEED=${seed} on ${target}\n${graph.story}\n${explanation}\n`;
    expect(isIntact, `a write outside the results: ${context}`).toBe(true);
    graph.expected.forEach(({ data, dtype }, i) => {
      expect(
        firstMismatch(numbersOf(outputs[i], dtype), numbersOf(data, dtype), graph.tolerance),
        `result ${i}: ${context}`,
      ).toBeUndefined();
    });
    for (const options of [{ threads: 2 }, { threads: 3, useSlinky: true }]) {
      const threaded = runGuarded(graph, { ...graph.options, target, ...options });
      const isSame = threaded.outputs.every((output, i) =>
        Buffer.from(output.buffer).equals(Buffer.from(outputs[i].buffer)),
      );
      expect(
        isSame && threaded.isIntact,
        `${JSON.stringify(options)} differs from one thread: ${context}${threaded.explanation}`,
      ).toBe(true);
    }
  }
}

test(
  'every target agrees with the interpreter, stays in its buffers, and gives the same bits on any number of threads',
  { timeout: soakMs + 240_000 },
  async () => {
    const end = Date.now() + soakMs;
    let seed = firstSeed;
    for (; seed < firstSeed + GRAPHS || Date.now() < end; seed++) {
      try {
        check(seed);
      } catch (cause) {
        throw cause.name === 'AssertionError' ? cause : new Error(`HEDDLE_SEED=${seed}: ${cause.message}`, { cause });
      }
      if (seed % 50 === 0) await new Promise(setImmediate);
    }
    if (soakMs > 0) console.log(`${seed - firstSeed} graphs from seed ${firstSeed}`);
  },
);
