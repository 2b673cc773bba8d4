// Ships a large bundle with the bytecode that V8 makes of it, which saves a new process the parsing of its source.
// V8 takes bytecode only for a script, so the bundle's text becomes one function, and a small module calls it.
//
// The bytecode suits only the V8 that built it, with its default flags. Any other V8 refuses it and parses the script.
import { transformSync } from 'esbuild';
import { basename, relative } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { crc32 } from 'node:zlib';

const IMPORT = /^import (\{[^}]*\}|\w+) from "([^"]+)";$/gm;
const EXPORT = /^export \{([^}]*)\};$/m;

/** Names stay for stack traces. Spaces go, since bytecode has doubled what is installed. */
const compact = (code) => transformSync(code, { minifyWhitespace: true, lineLimit: 160 }).code;

/** Splits a module into its imports, its body and its exports. Those at its ends become a function's head and tail. */
function split(module) {
  const imports = [...module.matchAll(IMPORT)];
  const specifiers = [...new Set(imports.map(([, , from]) => from))];
  const [exportLine, list] = EXPORT.exec(module);
  const exported = list.split(',').map((entry) => entry.trim().split(' as '));
  const bindings = imports.map(([, names, from]) => {
    const pattern = names.startsWith('{') ? names.replaceAll(' as ', ': ') : `{ default: ${names} }`;
    return `var ${pattern} = $imports[${specifiers.indexOf(from)}];`;
  });
  return {
    specifiers,
    names: exported.map((entry) => entry.at(-1)),
    parts: [
      imports.map(([line]) => line).join(' '),
      compact(module.replace(IMPORT, '').replace(EXPORT, '')),
      exportLine,
    ],
    head: `(function ($imports, $url) { "use strict"; ${bindings.join(' ')}`,
    tail: `return { ${exported.map(([local, name = local]) => `${name}: ${local}`).join(', ')} }; })`,
  };
}

const toScript = (head, body, tail) => head + body.replaceAll(/import\.\s*meta\.\s*url/g, () => '$url') + tail;

/** V8 compiles a function when it is first called. With `--no-lazy`, all of them are in the bytecode. */
function bytecodeOf(text, filename) {
  setFlagsFromString('--no-lazy');
  const script = new Script(text, { filename });
  setFlagsFromString('--lazy');
  return script.createCachedData();
}

/** It runs where the package is installed, so it uses nothing of this file but `toScript`. */
function loadScript(files, { head, tail, start, end, checksum }) {
  const [fs, vm, zlib] = ['fs', 'vm', 'zlib'].map((name) => process.getBuiltinModule(name));
  const [module, bytecode] = files.map((file) => fs.readFileSync(file));
  // V8 compares only the length of the source, and would run old bytecode for a patched one.
  const cachedData = zlib.crc32(bytecode, zlib.crc32(module)) === checksum ? bytecode : undefined;
  const source = toScript(head, module.toString('utf8', start, module.length - end), tail);
  // A test runner such as Jest gives modules globals of their own, which a script would not see.
  if (vm.runInThisContext('Array') !== Array) return (0, eval)(source);
  return new vm.Script(source, { filename: files[0].href, cachedData }).runInThisContext();
}

/**
 * The module `STEM.js` with its imports first, its bytecode, and `STEM.quick.js`, which runs that.
 * @param hidden Modules for `STEM.traced.cjs` to name.
 */
export function precompile({ path, text }, hidden) {
  const base = path.replace(/\.js$/, '');
  const { specifiers, names, parts, head, tail } = split(text);
  const module = parts.join('');
  // The bytecode holds the name that stack traces show, so that must not be a path of this machine.
  const bytecode = bytecodeOf(toScript(head, parts[1], tail), `@heddle/${relative('..', path)}`);
  const [start, , end] = parts.map((part) => Buffer.byteLength(part));
  const facts = { head, tail, start, end, checksum: crc32(bytecode, crc32(module)) };
  const requires = hidden.map((name) => `require('${name}');\n`).join('');
  const traced = requires
    ? [{ path: `${base}.traced.cjs`, contents: `// For tracers. It is never run.\n${requires}` }]
    : [];
  const entry = [
    // What the bundle imports from beside it is only for bundlers.
    ...specifiers.map((from, i) => (from.startsWith('.') ? `const $${i} = {};` : `import * as $${i} from '${from}';`)),
    `const toScript = ${toScript};`,
    loadScript,
    `const $facts = ${JSON.stringify(facts)};`,
    // Spelled out, so that tools that trace a deployment's files find them.
    `const $files = [${['js', 'bytecode'].map((type) => `new URL('./${basename(base)}.${type}', import.meta.url)`)}];`,
    ...traced.map((file) => `const $traced = new URL('./${basename(file.path)}', import.meta.url);`),
    `const $exports = loadScript($files, $facts)([${specifiers.map((_, i) => `$${i}`)}], import.meta.url);`,
    ...names.map((name) =>
      name === 'default' ? 'export default $exports.default;' : `export const ${name} = $exports.${name};`,
    ),
    '',
  ];
  return [
    { path, contents: module },
    { path: `${base}.bytecode`, contents: bytecode },
    { path: `${base}.quick.js`, contents: entry.join('\n') },
    ...traced,
  ];
}
