// The CommonJS form of a bundle, for tools that cannot `require` an ES module, such as Jest. Node.js can, and the
// `module-sync` condition gives it the ES module, so that `import` and `require` get one copy there.
import { transformSync } from 'esbuild';
import { basename, dirname, join } from 'node:path';
import { minifyScript } from './minify.mjs';

/**
 * Jest refuses `import()` in what it loads, so that goes in a file of its own for Node.js to load. Only the main
 * context's `process` leads to a `require` that Jest has not replaced.
 */
const IMPORTER = 'module.exports = (url) => import(url);\n';
const IMPORT = `function $import(url) {
  const { getBuiltinModule } = require("node:vm").runInThisContext("process");
  return getBuiltinModule("module").createRequire($url)("./import.cjs")(url);
}\n`;

/**
 * Opens each CommonJS entry. A tracer of a deployment's files may not know that Node.js takes the ES module, so that
 * is named too.
 */
export const prelude = (esModule) =>
  `"use strict";\nconst $url = require("node:url").pathToFileURL(require.resolve("./${basename(esModule)}")).href;\n`;

/** The `.cjs` files for an ES module among a package's bundles. */
export function asCommonJs({ path, text }) {
  const source = text
    .replaceAll(/(from |import )"(\.\/[^"]+)\.js"/g, '$1"$2.cjs"')
    .replaceAll(/\bimport\((?=\w)/g, () => '$import(');
  const define = { 'import.meta.url': '$url' };
  const { code } = transformSync(source, { format: 'cjs', define });
  const file = { path: path.replace(/\.js$/, '.cjs'), contents: prelude(path) + minifyScript(code) };
  if (!code.includes('$import(')) return [file];
  return [
    { ...file, contents: file.contents + IMPORT },
    { path: join(dirname(path), 'import.cjs'), contents: IMPORTER },
  ];
}
