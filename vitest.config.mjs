import { defineConfig } from 'vitest/config';

// nx forces colour, and Node warns of that on stderr if NO_COLOR is set too. Tests read their children's stderr.
if (process.env.NO_COLOR) delete process.env.FORCE_COLOR;

// Every workspace runs its tests with this file. Tests import built code, because real Workers bypass vitest's
// resolver; leaving `dist` to Node gives the test and its Workers the same modules.
export default defineConfig({
  oxc: { target: 'es2023' },
  test: {
    include: ['test/**/*.test.ts'],
    pool: 'forks',
    // Only failures and totals, so that one workspace's failure is not lost among the others' passing tests.
    reporters: process.env.CI ? ['minimal'] : ['default'],
    // Checks every graph after each of the compiler's passes.
    env: { HEDDLE_VERIFY: '1' },
    // The longest tests take 15 seconds alone, and over a minute on a busy machine.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // The default of a second is too short for a busy machine.
    expect: { poll: { timeout: 30_000 } },
    server: { deps: { external: [/\/dist\//] } },
  },
});
