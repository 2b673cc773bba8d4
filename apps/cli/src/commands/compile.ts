import { showStart } from '../costs.js';
import { invalid, reworded } from '../errors.js';
import { userPath } from '../files.js';
import type { ModelFlags } from '../flags.js';
import { modelFacts, modelJson, startModel } from '../model.js';
import type { Result } from '../print/result.js';
import { facts } from '../print/table.js';

/** Runs the model once, which leaves what that run needs in the cache. */
export async function compile(model: string, flags: ModelFlags): Promise<Result> {
  const given = flags.cache ?? (process.env.HEDDLE_CACHE_DIR || undefined);
  const cache = userPath(given ?? invalid('Name the directory of the cache, with --cache or HEDDLE_CACHE_DIR.'));
  // A session only warns of a cache that it cannot fill. Here that is the failure of the whole command.
  let trouble: Error | undefined;
  process.removeAllListeners('warning').on('warning', (warning: NodeJS.ErrnoException) => {
    if (warning.code === 'HEDDLE_CACHE') trouble ??= warning;
  });
  await using started = await startModel(model, { ...flags, cache }, flags.seed ?? 0);
  // Node.js emits a warning on a later tick, so any from the run arrives during this wait.
  await new Promise(setImmediate);
  if (trouble) throw reworded(trouble, trouble.message);
  return {
    json: { ...modelJson(started), cache },
    lines: facts([...modelFacts(started), ['Cache', cache], ['Time', showStart(started.loadMs, started.firstRunMs)]]),
  };
}
