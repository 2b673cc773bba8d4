import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';

const seconds = Number(process.env.HEDDLE_SOAK_SECONDS ?? 0);
const firstSeed = Number(process.env.HEDDLE_SEED ?? 0);
const SCENARIOS = 25;
/** A scenario takes a fraction of a second. */
const HANG_MS = 30_000;
/** How long a process that is asked to stop has to say what it was waiting for. */
const REPORT_MS = 2000;

const main = fileURLToPath(new URL('./fixtures/stress/main.js', import.meta.url));

// The scenarios run in a process of their own, because no timer fires on a thread that is stuck in a synchronous loop.
test(
  'every task settles exactly once among nested groups, loops, aborts, priorities, resizes, and recycled and killed workers',
  { timeout: 1000 * seconds + 10 * HANG_MS },
  async () => {
    const child = spawn(process.execPath, [main, firstSeed, seconds, SCENARIOS].map(String));
    onTestFinished(() => void child.kill('SIGKILL'));
    let lastLine = String(firstSeed);
    let faults = '';
    const report = (fault) => {
      if (faults === '') {
        faults = `HEDDLE_SEED=${lastLine}\n`;
        child.kill();
        setTimeout(() => child.kill('SIGKILL'), REPORT_MS).unref();
      }
      faults += fault;
    };
    const watchdog = setTimeout(report, HANG_MS, `No progress for ${HANG_MS} ms.\n`);
    createInterface(child.stdout).on('line', (line) => {
      lastLine = line;
      watchdog.refresh();
    });
    child.stderr.setEncoding('utf8').on('data', report);
    const [status, signal] = await once(child, 'close');
    clearTimeout(watchdog);

    if (faults !== '') expect.fail(faults);
    expect({ status, signal, lastLine }, `HEDDLE_SEED=${lastLine}`).toEqual({
      status: 0,
      signal: null,
      lastLine: expect.stringMatching(/^done/),
    });
    if (seconds > 0) console.log(lastLine);
  },
);
