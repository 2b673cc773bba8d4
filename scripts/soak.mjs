// Runs the seeded random tests for minutes instead of seconds.
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';

/** Each test runs for `HEDDLE_SOAK_SECONDS` from `HEDDLE_SEED`, and names the seed that fails. */
const soaks = {
  onnx: { folder: 'packages/onnx', test: 'test/fuzz.test.ts' },
  tasking: { folder: 'packages/tasking', test: 'test/stress.test.ts' },
  'xnn-fusion': { folder: 'packages/xnn-fusion', test: 'test/random-graphs.test.ts' },
};

const usage = `Usage: npm run soak -- [name...] [--seconds N]

  name         ${Object.keys(soaks).join(', ')} (default: all)
  --seconds N  how long each runs (default: 600)

The first seed is HEDDLE_SEED, or else a random one.`;

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { help: { type: 'boolean', short: 'h' }, seconds: { type: 'string', default: '600' } },
  });
  const { help, seconds } = values;
  const seed = process.env.HEDDLE_SEED || String(randomInt(2 ** 30));
  const unknown = positionals.find((name) => !Object.hasOwn(soaks, name));
  if (unknown !== undefined)
    throw new Error(`There is no soak test "${unknown}". Use ${Object.keys(soaks).join(', ')}.`);
  if (!/^[1-9]\d*$/.test(seconds)) throw new Error(`--seconds takes a whole number of at least 1, not "${seconds}".`);
  if (!/^\d+$/.test(seed)) throw new Error(`HEDDLE_SEED must be a whole number, not "${seed}".`);
  return { help, seconds, seed, names: positionals.length > 0 ? positionals : Object.keys(soaks) };
}

function main() {
  const { help, seconds, seed, names } = readArguments();
  if (help) return console.log(usage);
  const failed = names.filter((name) => {
    console.log(`${name}: ${seconds} s from HEDDLE_SEED=${seed}`);
    const { status, signal } = spawnSync(`npm test -- ${soaks[name].test}`, {
      cwd: new URL(`../${soaks[name].folder}`, import.meta.url),
      env: { ...process.env, HEDDLE_SOAK_SECONDS: seconds, HEDDLE_SEED: seed },
      shell: true,
      stdio: 'inherit',
    });
    if (signal) throw new Error(`${name} was stopped by ${signal}.`);
    return status !== 0;
  });
  if (failed.length > 0) throw new Error(`${failed.join(' and ')} failed.`);
}

try {
  main();
} catch (error) {
  console.error(`soak: ${error.message}`);
  process.exitCode = 1;
}
