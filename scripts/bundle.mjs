// Joins a package's compiled modules into the few files that it ships, under dist/bundle. Node takes about a
// millisecond for each module that it loads, in every thread, which was most of the time to a pool's first result.
import { build } from 'esbuild';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { resolve } from 'node:path';
import { asCommonJs } from './commonjs.mjs';
import { minifiedParts } from './minify.mjs';
import { precompile } from './precompile.mjs';
import { readEach } from './tracers.mjs';

const FOLDER = 'dist/bundle';
const WORKER_TEXT = 'worker-text.js';

/** Other packages stay imports, but for `inlined`, and are left out where nothing of them is used. */
const keepPackagesApart = (inlined) => ({
  name: 'keep packages apart',
  setup: (bundler) =>
    bundler.onResolve({ filter: /^[^./]/ }, ({ path }) =>
      inlined.some((name) => path.startsWith(`${name}/`)) ? undefined : { path, external: true, sideEffects: false },
    ),
});

/** A library's files open with their licence in line comments, which esbuild keeps only in this form. */
export const keepLicences = {
  name: 'keep licences',
  setup: (bundler) =>
    bundler.onLoad({ filter: /node_modules.*\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace(/^(\/\/.*\n)+/, (notice) => `/*!\n${notice}*/\n`),
    })),
};

/**
 * Avoids `import` of Node's built-in modules, which runs all their lazy getters and so loads much that is never used.
 */
const builtinsOnDemand = {
  name: 'built-ins on demand',
  setup: (bundler) =>
    bundler.onLoad({ filter: /\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace(
        /^import (\{[^}]*\}) from ['"]([^'"]+)['"];$/gm,
        (line, names, from) =>
          isBuiltin(from) ? `const ${names.replaceAll(' as ', ': ')} = process.getBuiltinModule('${from}');` : line,
      ),
    })),
};

async function join(entries, { inlined = [], ...options } = {}) {
  const { outputFiles } = await build({
    entryPoints: Object.entries(entries).map(([out, module]) => ({ out, in: `./dist/${module}` })),
    outdir: FOLDER,
    bundle: true,
    format: 'esm',
    platform: 'node',
    plugins: [keepPackagesApart(inlined), keepLicences, builtinsOnDemand],
    define: { EMBEDDED_WORKER: 'undefined' },
    write: false,
    ...options,
  });
  return outputFiles;
}

/** All the entries as one module, and the names that each exports. */
async function joinAsOne(entries, options) {
  const { metafile } = await build({
    entryPoints: Object.entries(entries).map(([out, module]) => ({ out, in: `./dist/${module}` })),
    outdir: FOLDER,
    bundle: true,
    format: 'esm',
    packages: 'external',
    platform: 'node',
    write: false,
    metafile: true,
  });
  const names = Object.fromEntries(
    Object.keys(entries).map((entry) => [entry, metafile.outputs[`${FOLDER}/${entry}.js`].exports]),
  );
  const contents = Object.entries(entries).map(([entry, module]) => `export { ${names[entry]} } from './${module}';`);
  const stdin = { contents: contents.join('\n'), resolveDir: 'dist' };
  const files = await join({}, { ...options, stdin, outdir: undefined, outfile: `${FOLDER}/code.js` });
  return { files, names };
}

/** Webpack, Turbopack and Vite would try to bundle whatever `import(url)` could name, such as a task's module. */
const leaveImportsToNode = (text) =>
  text.replaceAll(/\bimport\((?=\w)/g, 'import(/* webpackIgnore: true */ /* @vite-ignore */ ');

const minified = ({ path, text }) => ({ path, contents: leaveImportsToNode(minifiedParts(text).join('')) });

/** Puts a digest of the files in the place of `HEDDLE_BUILD_DIGEST`. It tells builds apart that share a version. */
function stamp(files) {
  const digest = files.reduce((hash, { contents }) => hash.update(contents), createHash('sha256')).digest('base64url');
  for (const file of files) file.contents = Buffer.from(file.text.replaceAll('HEDDLE_BUILD_DIGEST', digest));
}

/** The module that holds a worker as text. Bundlers follow its import, and the precompiled entry does without it. */
async function workerAsText(worker, name, traced) {
  const [{ text }] = await join({ worker }, { plugins: [builtinsOnDemand], minify: true, conditions: [] });
  const source = `${text}//# sourceURL=heddle-${name}.js`;
  return {
    path: resolve(FOLDER, WORKER_TEXT),
    contents: `${traced ? readEach(traced) : ''}\nexport const EMBEDDED_WORKER = ${JSON.stringify(source)};\n`,
  };
}

/**
 * The files for the `bundle` field of a package.json, which maps each name to a module in dist:
 * - `entries` are the package's exports, and share what they have in common.
 * - `workers` are loaded by other threads, and each stands alone.
 * - `inlined` names libraries of many small modules, of which the parts in use go into the bundle with their licences.
 * - `precompiled` is true for a large package, which then also ships as bytecode, and `deflated` compresses that.
 * - `traced` names what such a package loads in a way that tracers of a deployment's files cannot follow.
 * - `scripts` are for a browser. The entries get each one's whole text as a constant of that name.
 * - `embed` names a worker that `embedded.js` carries as text with all that it needs. That file is the main entry for
 *   users' bundlers, whose output has no worker file beside it. A precompiled package gets only the text, as a module.
 */
export async function bundleFiles({ entries, workers = {}, scripts = {}, embed, inlined, precompiled, ...settings }) {
  const importsText = embed && precompiled;
  const texts = importsText ? {} : { EMBEDDED_WORKER: 'undefined' };
  const banner = { js: importsText ? `import { EMBEDDED_WORKER } from "./${WORKER_TEXT}";` : '' };
  for (const [name, script] of Object.entries(scripts)) {
    texts[name] = JSON.stringify((await join({ script }, { format: 'iife', platform: 'browser' }))[0].text);
  }
  const options = { define: texts, inlined, banner };
  const { files: joined, names } = precompiled
    ? await joinAsOne(entries, options)
    : { files: await join(entries, { ...options, splitting: true }) };
  const apart = await join(workers, { inlined });
  stamp([...joined, ...apart]);
  const files = [
    ...(precompiled
      ? precompile(joined[0], names, settings)
      : [...joined.map(minified), ...joined.flatMap(asCommonJs)]),
    ...apart.map(minified),
  ];
  if (!embed) return files;
  if (importsText) return [...files, await workerAsText(workers[embed], embed, settings.traced)];
  const [{ text }] = await join(
    { embed: workers[embed] },
    { format: 'iife', minify: true, plugins: [builtinsOnDemand] },
  );
  // A bundler that writes CommonJS warns of `import.meta`, even where it is never reached.
  const define = { EMBEDDED_WORKER: JSON.stringify(text), 'import.meta.url': 'undefined' };
  return [...files, ...(await join({ embedded: entries.index }, { define })).map(minified)];
}
