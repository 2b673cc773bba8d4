// What a deployed program must do, however it was packed: give the right result, from the pool, on the best target.
import { cpSync } from 'node:fs';
import { availableTargets } from '@heddle/xnn-fusion';
import { writeMnist } from '../../test/support/pack-examples.js';

/** Copies the programs in `tools/deployed` into a folder, with the model that they read. */
export function writePrograms(folder) {
  cpSync(new URL('../deployed', import.meta.url), folder, { recursive: true });
  writeMnist(folder, 'batch');
}

/** The environment to run them in. */
export const env = { HEDDLE_THREAD_POOL_SIZE: '2' };

/** What `score()` of `score.mjs` gives. */
export const scored = { target: availableTargets()[0], score: 3528 };
