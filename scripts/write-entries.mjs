// Writes the root package's entry files into dist: one for each export of each library that it bundles, so that an
// install from a git URL has `heddle/tasking` for `@heddle/tasking`. An export map cannot point into node_modules.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';

const root = new URL('..', import.meta.url);
const manifest = (folder) => JSON.parse(readFileSync(new URL(`${folder}/package.json`, root), 'utf8'));

rmSync(new URL('dist', root), { recursive: true, force: true });
for (const name of manifest('.').bundleDependencies) {
  for (const subpath of Object.keys(manifest(`node_modules/${name}`).exports ?? {})) {
    if (subpath === './package.json') continue;
    const specifier = posix.join(name, subpath);
    // `export *` leaves out the default export, which the stand-in for onnxruntime-node needs.
    const names = specifier === '@heddle/onnx' ? ['*', '{ default }'] : ['*'];
    const text = names.map((what) => `export ${what} from '${specifier}';\n`).join('');
    const stem = specifier.replace('@heddle', 'dist');
    mkdirSync(new URL(posix.dirname(stem), root), { recursive: true });
    for (const extension of ['js', 'd.ts']) writeFileSync(new URL(`${stem}.${extension}`, root), text);
  }
}
