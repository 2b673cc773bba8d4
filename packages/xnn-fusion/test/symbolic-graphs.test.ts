import { expect, test } from 'vitest';
import { fuse } from '../dist/fuse/fuse.js';
import { LEAST_SYMBOL, substitute, symbol } from '../dist/graph/dim.js';
import { pin } from '../dist/graph/scope.js';
import { availableTargets } from '../dist/targets/targets.js';
import { compileGuarded } from './support/guarded-program.js';
import { firstMismatch, interpret, runToArrays } from './support/reference.js';
import { symbolicGraph } from './support/symbolic-graph.js';

const soakMs = Number(process.env.HEDDLE_SOAK_SECONDS ?? 0) * 1000;
const firstSeed = Number(process.env.HEDDLE_SEED ?? 0);
const GRAPHS = 240;

/** NaNs may differ in their bits. */
const isSame = (a, b) => a.length === b.length && a.every((x, i) => Object.is(x, b[i]));

/** The sizes that the builder accepts, each with its inputs and the interpreter's result. */
function casesOf({ sizes, inputsFor, build }) {
  return sizes.flatMap((symbols) => {
    const inputs = inputsFor(symbols);
    try {
      return { symbols, inputs, expected: interpret(build, inputs)[0].data };
    } catch (error) {
      if (error.code !== 'INVALID_ARGUMENT' && error.code !== 'OUT_OF_RANGE') throw error;
      return [];
    }
  });
}

/**
 * Fixes one of the symbols beside the other. A size of 0 or 1 is a number from the start; any other is a symbol that the
 * builder pins first.
 */
function checkFixedSize(seed, graph, options) {
  const [index, size] = [seed & 1, [0, 1, 0, 5][(seed >> 1) & 3]];
  const fixed = (i) => (i === index && size < LEAST_SYMBOL ? size : symbol(i));
  const types = graph.types.map(({ dtype, dims }) => ({ dtype, dims: dims.map((x) => substitute(x, fixed)) }));
  const build = (...args) => (pin(fixed(index)), graph.build(...args));
  for (const { symbols, inputs, expected } of casesOf({ ...graph, sizes: [graph.sizes[0].with(index, size)] })) {
    using program = compileGuarded(build, types, symbols, options);
    const { outputs, isIntact } = program.run(symbols, inputs);
    const context = `HEDDLE_SEED=${seed} on ${options.target} at ${symbols}\n${graph.story}\n`;
    expect([firstMismatch(outputs[0], expected, 2e-4), isIntact], context).toEqual([undefined, true]);
  }
}

/** Returns how many of the cases ran, and how many of those on a program that was compiled for other sizes. */
function check(seed) {
  const graph = symbolicGraph(seed);
  const cases = casesOf(graph);
  const targets = availableTargets();
  const options = { target: targets[seed % targets.length], threads: 2, useWinograd: false };
  checkFixedSize(seed, graph, options);
  const programs = [];
  using changing = fuse(graph.build, options);
  for (const { symbols, inputs, expected } of cases) {
    let program = programs.find(({ serves }) => serves(symbols));
    if (!program) programs.push((program = compileGuarded(graph.build, graph.types, symbols, options)));
    const context = `HEDDLE_SEED=${seed} on ${options.target} at ${symbols}\n${graph.story}\n${program.kernels.join('\n')}\n`;
    const { outputs, isIntact } = program.run(symbols, inputs);
    expect(isIntact, `a write outside a buffer: ${context}`).toBe(true);
    expect(firstMismatch(outputs[0], expected, 2e-4), context).toBeUndefined();

    using fixed = fuse(graph.build, { ...options, threads: 1 });
    const [alone, afterOthers] = [fixed, changing].map((fused) => runToArrays(fused, inputs)[0]);
    expect(isSame(alone, outputs[0]), `fixed sizes give other bits: ${context}${fixed.explain(inputs)}`).toBe(true);
    expect(isSame(alone, afterOthers), `earlier sizes changed the bits: ${context}`).toBe(true);
  }
  for (const program of programs) program[Symbol.dispose]();
  return [cases.length, cases.length - programs.length];
}

test(
  'one program serves many sizes, stays in its buffers, and gives the bits of a program for those sizes alone',
  { timeout: soakMs + 240_000 },
  async () => {
    const end = Date.now() + soakMs;
    let [runs, reused] = [0, 0];
    for (let seed = firstSeed; seed < firstSeed + GRAPHS || Date.now() < end; seed++) {
      try {
        const counts = check(seed);
        runs += counts[0];
        reused += counts[1];
      } catch (cause) {
        throw cause.name === 'AssertionError' ? cause : new Error(`HEDDLE_SEED=${seed}: ${cause.message}`, { cause });
      }
      if (seed % 20 === 0) await new Promise(setImmediate);
    }
    // Of five sets of sizes, at most four can reuse a program.
    expect(reused / runs).toBeGreaterThan(0.6);
  },
);
