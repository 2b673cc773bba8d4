import { createRequire } from 'node:module';
import { isAbsolute, join } from 'node:path';
import { pathToFileURL } from 'node:url';

/** tsx as the value of `--import`: by its name, or by the path that its command passes. */
const TSX = /^tsx(\/esm)?$|[\\/]tsx[\\/]dist[\\/](loader|esm[\\/]index)\.mjs$/;

/**
 * The specifier of tsx, if the program runs under it and this worker must register it itself. A worker inherits the
 * `--import`, but on a Node without `isInternalThread` (before 22.14) tsx cannot tell a worker from the loader's own
 * thread, and does nothing.
 */
export function dormantTsx(): string | undefined {
  if ('isInternalThread' in process.getBuiltinModule('node:worker_threads')) return undefined;
  const flags = [...process.execArgv, ...(process.env.NODE_OPTIONS?.split(' ') ?? [])];
  return flags
    .map((flag, i) => (flags[i - 1] === '--import' ? flag : /^--import=(.*)/.exec(flag)?.[1]))
    .find((specifier) => specifier !== undefined && TSX.test(specifier));
}

/** Lets this worker import TypeScript. */
export async function registerTsx(tsx: string): Promise<void> {
  try {
    const from = tsx.startsWith('file:') || isAbsolute(tsx) ? tsx : join(process.cwd(), 'index.js');
    const load = createRequire(from);
    (load('tsx/cjs/api') as { register(): unknown }).register();
    // Only the ES module build of this API can register itself.
    const api = load.resolve('tsx/esm/api').replace(/\.cjs$/, '.mjs');
    ((await import(pathToFileURL(api).href)) as { register(): unknown }).register();
  } catch (error) {
    process.emitWarning(`A pool's worker could not register tsx, and can load only JavaScript. ${String(error)}`);
  }
}
