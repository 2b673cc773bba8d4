import { describe, test } from 'vitest';

/** A suite that needs something of the system's. Without it the suite is skipped, but in CI it fails. */
export function describeWith(name, probe, suite) {
  try {
    probe();
  } catch (error) {
    test(name, ({ skip }) => {
      if (process.env.CI) throw error;
      console.warn(`Skipping "${name}": ${error.message}`);
      skip();
    });
    return;
  }
  describe(name, suite);
}

export function thrownBy(body) {
  try {
    body();
  } catch (error) {
    return error;
  }
  throw new Error('Expected a throw.');
}
