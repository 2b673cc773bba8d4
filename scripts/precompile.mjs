// Ships a large bundle with the bytecode that V8 makes of it, which saves a new process the parsing of its source.
// V8 takes bytecode only for a script, so the bundle's text becomes one function, and a small module calls it.
//
// The bytecode suits only the build of Node.js that made it, with V8's default flags. Any other parses the script.
import { basename, dirname, join, relative } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { crc32, deflateRawSync } from 'node:zlib';
import { prelude } from './commonjs.mjs';
import { minifiedParts } from './minify.mjs';
import { neverRun, requireEach } from './tracers.mjs';

const IMPORT = /^import (\{[^}]*\}|\w+) from "([^"]+)";$/gm;
const EXPORT = /^export \{([^}]*)\};$/m;

/** Splits a module into its imports, its body and its exports. Those at its ends become a function's head and tail. */
function split(module) {
  const imports = [...module.matchAll(IMPORT)];
  const specifiers = [...new Set(imports.map(([, , from]) => from))];
  const [, list] = EXPORT.exec(module);
  const exported = list.split(',').map((entry) => entry.trim().split(' as '));
  const patterns = specifiers.map(() => []);
  for (const [, names, from] of imports) {
    const pattern = names.startsWith('{') ? names.slice(1, -1).replaceAll(' as ', ':') : `default:${names}`;
    patterns[specifiers.indexOf(from)].push(pattern.replaceAll(/\s/g, ''));
  }
  const bindings = patterns.map((names, i) => `var {${names}} = $imports[${i}];`);
  return {
    specifiers,
    parts: minifiedParts(module),
    head: `(function ($imports, $url) { "use strict"; ${bindings.join(' ')}`,
    tail: `return { ${exported.map(([local, name = local]) => `${name}: ${local}`).join(', ')} }; })`,
  };
}

const toScript = (head, body, tail) => head + body.replaceAll('import.meta.url', '$$url') + tail;

/** V8 compiles a function when it is first called. With `--no-lazy`, all of them are in the bytecode. */
function bytecodeOf(text, filename) {
  setFlagsFromString('--no-lazy');
  const script = new Script(text, { filename });
  setFlagsFromString('--lazy');
  return script.createCachedData();
}

/**
 * Identifies the build of Node.js that bytecode is for. V8 itself checks only its version, and crashes on bytecode that
 * the same version made on another CPU.
 */
const buildOfNode = () => JSON.stringify([process.platform, process.arch, process.versions]);

/**
 * The loader that ships with the package. Its source text is copied there, so of this file it may use only `toScript`
 * and `buildOfNode`, which are copied too.
 */
function loadScript(files, { head, tail, start, end, checksum, inflatedSize }) {
  const [fs, vm, zlib] = ['fs', 'vm', 'zlib'].map((name) => process.getBuiltinModule(name));
  const [module, bytecode] = files.map((file) => fs.readFileSync(file));
  const source = toScript(head, module.toString('utf8', start, module.length - end), tail);
  // A test runner such as Jest gives modules globals of their own, which a script would not see.
  if (vm.runInThisContext('Array') !== Array) return (0, eval)(`${source}\n//# sourceURL=${files[0]}`);
  // V8 compares only the length of the source, and would run old bytecode for a patched one.
  let cachedData =
    zlib.crc32(bytecode, zlib.crc32(module, zlib.crc32(buildOfNode()))) === checksum ? bytecode : undefined;
  if (cachedData && inflatedSize) cachedData = zlib.inflateRawSync(bytecode, { chunkSize: inflatedSize + 1 });
  return new vm.Script(source, { filename: files[0].href, cachedData }).runInThisContext();
}

/** The lines that run the script, given `$0`, `$1` and so on for its imports, and the URL of a file beside it. */
const runScript = (stem, facts, specifiers, url) => [
  `const toScript = ${toScript};`,
  `const buildOfNode = ${buildOfNode};`,
  loadScript,
  `const $facts = ${JSON.stringify(facts)};`,
  // Spelled out, so that tools that trace a deployment's files find them.
  `const $files = [${['js', 'bytecode'].map((type) => `new URL('./${stem}.${type}', ${url})`)}];`,
  `const $exports = loadScript($files, $facts)([${specifiers.map((_, i) => `$${i}`)}], ${url});`,
];

/**
 * The files for a module that holds all of a package: itself with its imports first, its bytecode, and for each entry
 * `NAME.js` for bundlers, `NAME.quick.js`, which runs the bytecode, and `NAME.cjs`, which does so for `require`.
 * @param entries The names that each entry exports.
 * @param traced Modules for `traced.cjs` to name.
 * @param deflated Whether to store the bytecode in half the space, at about 3.5 ms for each MB when it loads.
 */
export function precompile({ path, text }, entries, { traced = [], deflated }) {
  const stem = basename(path, '.js');
  const file = (name, lines) => ({ path: join(dirname(path), name), contents: `${lines.join('\n')}\n` });
  const { specifiers, parts, head, tail } = split(text);
  const module = parts.join('');
  // The bytecode holds the name that stack traces show, so that must not be a path of this machine.
  const plain = bytecodeOf(toScript(head, parts[1], tail), `@heddle/${relative('..', path)}`);
  const bytecode = deflated ? deflateRawSync(plain, { level: 9 }) : plain;
  const [start, , end] = parts.map((part) => Buffer.byteLength(part));
  const checksum = crc32(bytecode, crc32(module, crc32(buildOfNode())));
  const facts = { head, tail, start, end, checksum, inflatedSize: deflated && plain.length };
  // What the bundle imports from beside it is only for bundlers.
  const load = (line) =>
    specifiers.map((from, i) => (from.startsWith('.') ? `const $${i} = {};` : line(`$${i}`, from)));
  const entryFiles = ([entry, names]) => [
    file(`${entry}.js`, [`export { ${names.join(', ')} } from './${stem}.js';`]),
    file(`${entry}.quick.js`, [
      ...load((name, from) => `import * as ${name} from '${from}';`),
      ...runScript(stem, facts, specifiers, 'import.meta.url'),
      ...(traced.length > 0 ? [neverRun(`import('./traced.cjs');`)] : []),
      ...names.map((name) =>
        name === 'default' ? 'export default $exports.default;' : `export const ${name} = $exports.${name};`,
      ),
    ]),
    file(`${entry}.cjs`, [
      prelude(`${entry}.quick.js`),
      ...load((name, from) => `const ${name} = require('${from}');`),
      ...runScript(stem, facts, specifiers, '$url'),
      `Object.defineProperty(exports, '__esModule', { value: true });`,
      ...names.map((name) => `exports.${name} = $exports.${name};`),
    ]),
  ];
  return [
    { path, contents: module },
    { path: path.replace(/js$/, 'bytecode'), contents: bytecode },
    ...Object.entries(entries).flatMap(entryFiles),
    ...(traced.length > 0 ? [file('traced.cjs', [requireEach(traced)])] : []),
  ];
}
