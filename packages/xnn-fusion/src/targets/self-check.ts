// On a system that no test has run on, native code is tried in a child process first, where a crash harms nobody. The
// verdict is kept in a file, so only the first process after a change of the system, Node.js or the code pays for it.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { homedir, release } from 'node:os';
import { basename, join } from 'node:path';
import { at, KernelBuilder } from '../ir/kernel-builder.js';
import { DRIVER_MODULE } from '../runtime/module-urls.js';
import type { Trial } from '../runtime/trial.js';
import type { CpuCode } from './routines/fixed-code.js';
import type { Target } from './target.js';

const PASSED = 'passed';
const TIMEOUT_MS = 30_000;
/** The module may be a URL that holds a whole program, which is too long for a command line. */
const CHILD = `
const { module, trial } = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
import(module).then(({ runTrial }) => console.log(runTrial(trial)));`;

/** Each kernel turns the float at its first argument into `x * x + addend`. */
function trialFor({ entry, outerEntry }: CpuCode, target: Target): Trial {
  const kernels = [1, 2].map((addend) => {
    const k = new KernelBuilder(target.machine, 1);
    const place = at(k.argument(0));
    const x = k.move(place);
    k.store(place, k.fma(x, x, addend), { count: 1, bytes: 4, stride: 4 });
    return [...target.lower(k)];
  });
  return { entry: [...entry], outerEntry: [...outerEntry], kernels, input: 3 };
}

const EXPECTED = (3 ** 2 + 1) ** 2 + 2;

function recall(file: string): string | undefined {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return undefined;
  }
}

function remember(folder: string, file: string, verdict: string): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.${process.pid}`, verdict);
    renameSync(`${file}.${process.pid}`, file);
  } catch {
    // The verdict could not be saved, so the next process runs the check again.
  }
}

/** Gives the reason why native code must not be used, if there is one. */
export function checkInChild(
  cpu: CpuCode,
  target: Target,
  folder = join(homedir(), 'Library', 'Caches', 'heddle'),
): string | undefined {
  // Only Node.js or Bun can be started as the child. A packaged application would run its own code, and not the check.
  if (!/^(node|bun)/.test(basename(process.execPath)))
    return 'native code is untested on this system, and only Node.js and Bun can check it in a child process';
  const trial = trialFor(cpu, target);
  const key = JSON.stringify([release(), process.execPath, process.version, trial]);
  const file = join(folder, `self-check-${createHash('sha256').update(key).digest('hex').slice(0, 16)}`);
  let verdict = recall(file);
  if (!verdict) {
    const { signal, status, stdout, error } = process
      .getBuiltinModule('node:child_process')
      .spawnSync(process.execPath, ['-e', CHILD], {
        input: JSON.stringify({ module: DRIVER_MODULE.href, trial }),
        env: { ...process.env, NODE_OPTIONS: '' },
        encoding: 'utf8',
        timeout: TIMEOUT_MS,
      });
    // A child that could not be started, or that failed without a crash, says nothing about native code. That verdict
    // is not saved.
    if (error || (!signal && status !== 0))
      return `the self-check of native code could not run (${error?.message ?? `exit code ${status}`})`;
    verdict = signal ?? (stdout.trim() === String(EXPECTED) ? PASSED : stdout.trim() || 'no result');
    remember(folder, file, verdict);
  }
  return verdict === PASSED
    ? undefined
    : `native code failed its self-check (${verdict}); remove ${file} to check again`;
}
