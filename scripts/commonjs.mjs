// The CommonJS form of a bundle, for tools that cannot `require` an ES module, such as Jest. Node.js can, and the
// `module-sync` condition gives it the ES module, so that `import` and `require` get one copy there.
import { transformSync } from 'esbuild';
import { basename } from 'node:path';
import { minifyScript } from './minify.mjs';

/** It runs where the package is installed. Jest refuses `import()`, and workers load a task's module with Node's own. */
function $import(url) {
  const vm = process.getBuiltinModule('vm');
  const options = { importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER };
  return vm.runInThisContext('(url) => import(url)', options)(url);
}

/**
 * Opens each CommonJS entry. A tracer of a deployment's files may not know that Node.js takes the ES module, so that
 * is named too.
 */
export const prelude = (esModule) =>
  `"use strict";\nconst $url = require("node:url").pathToFileURL(require.resolve("./${basename(esModule)}")).href;\n`;

/** The `.cjs` file for an ES module among a package's bundles. */
export function asCommonJs({ path, text }) {
  const source = text
    .replaceAll(/(from |import )"(\.\/[^"]+)\.js"/g, '$1"$2.cjs"')
    .replaceAll(/\bimport\((?=\w)/g, () => '$import(');
  const define = { 'import.meta.url': '$url' };
  const { code } = transformSync(source, { format: 'cjs', define });
  return {
    path: path.replace(/\.js$/, '.cjs'),
    contents: prelude(path) + minifyScript(code) + (code.includes('$import(') ? `${$import}\n` : ''),
  };
}
