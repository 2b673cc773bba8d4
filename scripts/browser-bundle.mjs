// Joins a package's compiled modules into one minified file for browsers. Wherever `NAME.browser.ts` lies beside
// `NAME.ts`, it takes that one's place.
import { build } from 'esbuild';
import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { keepLicences } from './bundle.mjs';

const packages = path.resolve(import.meta.dirname, '../packages');
const moduleOf = (name, file) => path.join(packages, name, 'dist', file);

/** These have browser builds of their own, and stay imports. Any other package is taken in. */
const APART = ['@heddle/types', '@heddle/xnn-fusion', 'onnxruntime-common'];

/** The built-in modules that have stand-ins. To import another is an error. */
const BUILTINS = { 'node:os': 'os', 'node:timers': 'timers', 'node:util': 'util', 'node:util/types': 'util' };

/** Safari has no symbols for `using`. These are the ones that Node.js and the polyfills give. */
const DISPOSE_SYMBOLS =
  "Symbol.dispose??=Symbol.for('Symbol.dispose');Symbol.asyncDispose??=Symbol.for('Symbol.asyncDispose');";

function inBrowser(file) {
  const twin = file.replace(/\.js$/, '.browser.js');
  // The source decides, because `dist` may still hold the output of one that has been removed.
  const source = twin.replace(/([\\/])dist([\\/])(?!.*[\\/]dist[\\/])/, '$1src$2').replace(/js$/, 'ts');
  return existsSync(source) ? twin : file;
}

const swapModules = (apart) => ({
  name: 'swap modules',
  setup: (bundler) =>
    bundler.onResolve({ filter: /./ }, ({ path: name, resolveDir }) => {
      if (apart.includes(name)) return { path: name, external: true };
      if (name in BUILTINS) return { path: moduleOf('types', `browser/${BUILTINS[name]}.js`), sideEffects: false };
      if (name.startsWith('@heddle/')) return { path: inBrowser(moduleOf(name.slice('@heddle/'.length), 'index.js')) };
      return name.startsWith('.') && !resolveDir.includes('node_modules')
        ? { path: inBrowser(path.resolve(resolveDir, name)) }
        : undefined;
    }),
});

/** A library that is taken in brings its licence along. Those whose files open with it are left to `keepLicences`. */
const addLicenceFiles = {
  name: 'add licence files',
  setup: (bundler) =>
    bundler.onLoad({ filter: /@noble.hashes.sha2\.js$/ }, ({ path: file }) => ({
      contents: `/*!\n${readFileSync(path.join(file, '../LICENSE'), 'utf8')}*/\n${readFileSync(file, 'utf8')}`,
    })),
};

async function join(module, apart, { define, ...options }) {
  const { outputFiles } = await build({
    entryPoints: [`./dist/${module}`],
    outfile: 'dist/bundle/browser.js',
    bundle: true,
    platform: 'browser',
    minify: true,
    banner: { js: DISPOSE_SYMBOLS },
    define: { 'process.env': '{}', ...define },
    plugins: [swapModules(apart), addLicenceFiles, keepLicences],
    write: false,
    ...options,
  });
  return outputFiles[0];
}

/** The browser build of the module `entry`. It gets the whole text of `worker` as the constant `BROWSER_WORKER`. */
export async function browserBundle({ entry, worker }) {
  const define = worker && { BROWSER_WORKER: JSON.stringify((await join(worker, [], { format: 'iife' })).text) };
  return join(entry, APART, { format: 'esm', define });
}
