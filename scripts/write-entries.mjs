// Builds the root package's entries, so that an install from a git URL has `heddle/tasking` for `@heddle/tasking`. An
// export map cannot point into node_modules, so a file in entries/dist passes on each export of each library.
//
// npm does not run this under `--ignore-scripts`, and the first import must then say so. So the files that Node.js
// opens first are committed, such as entries/tasking.js, and import `#tasking`. The nearest package.json resolves that:
// the one written here, or else the root's, which leads to entries/unbuilt.js.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';

const root = new URL('..', import.meta.url);
const manifest = (folder) => JSON.parse(readFileSync(new URL(`${folder}/package.json`, root), 'utf8'));

function write(name, text) {
  const file = new URL(`entries/${name}`, root);
  mkdirSync(new URL('.', file), { recursive: true });
  writeFileSync(file, text);
}

rmSync(new URL('entries/dist', root), { recursive: true, force: true });
for (const name of manifest('.').bundleDependencies) {
  for (const subpath of Object.keys(manifest(`node_modules/${name}`).exports ?? {})) {
    if (subpath === './package.json') continue;
    const specifier = posix.join(name, subpath);
    const stem = specifier.replace('@heddle/', '');
    // `export *` leaves out the default export, which the stand-ins for other packages need.
    const names = ['@heddle/onnx', '@heddle/piscina'].includes(specifier) ? ['*', '{ default }'] : ['*'];
    const passOn = (from) => names.map((what) => `export ${what} from '${from}';\n`).join('');
    write(`${stem}.js`, passOn(`#${stem}`));
    for (const extension of ['js', 'd.ts', 'd.cts']) write(`dist/${stem}.${extension}`, passOn(specifier));
    write(`dist/${stem}.cjs`, `module.exports = require('${specifier}');\n`);
  }
}
write('package.json', JSON.stringify({ type: 'module', imports: { '#*': './dist/*.js' } }));
