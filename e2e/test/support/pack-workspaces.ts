// The workspaces that are published, and the environment of a user who has no checkout.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../../..', import.meta.url));

/** Each one's package.json, with its `folder`. */
export const packages = ['packages', 'apps']
  .flatMap((group) => readdirSync(path.join(root, group)).map((name) => path.join(root, group, name)))
  .map((folder) => ({ ...JSON.parse(readFileSync(path.join(folder, 'package.json'), 'utf8')), folder }))
  .filter((manifest) => !manifest.private);

/** What a program may import from a package. */
export const entriesOf = ({ name, exports = {} }) =>
  Object.keys(exports).flatMap((entry) => (entry === './package.json' ? [] : path.posix.join(name, entry)));

// `npm test` exports its own project and flags, which a nested npm would obey.
const ofTheCheckout = /^(npm_config_(local_prefix|workspaces?|allow_scripts)$|HEDDLE_|NODE_PATH$|FORCE_COLOR$)/;

export const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !ofTheCheckout.test(name)));
