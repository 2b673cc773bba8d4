// Minifies what is shipped, but for top-level names and those of methods, which stack traces and `console.log` show.
import { transformSync } from 'esbuild';

const IMPORT = /^import ([^;]* from )?"[^"]+";$/gm;
const EXPORT = /^export (\{[^}]*\}|\* from "[^"]+");$/gm;
const PLACEHOLDER = '__importMetaUrl';
/** Within a string, the limit on a line's length may put an escaped line break between any two letters. */
const MINIFIED_PLACEHOLDER = new RegExp([...PLACEHOLDER].join('(?:\\\\\\n)?'), 'g');

/** esbuild keeps the top-level names only of a script, so what marks the text as a module is hidden from it. */
export function minifyScript(text) {
  const script = `"use strict";${text.replaceAll('import.meta.url', PLACEHOLDER)}`;
  return transformSync(script, { minify: true, lineLimit: 160 }).code.replace(MINIFIED_PLACEHOLDER, 'import.meta.url');
}

/** Splits a module that esbuild has written into its import statements, its minified body and its export statements. */
export function minifiedParts(text) {
  const statements = (pattern) =>
    (text.match(pattern) ?? []).map((line) => `${line.replaceAll(/\s+/g, ' ')}\n`).join('');
  return [statements(IMPORT), minifyScript(text.replace(IMPORT, '').replace(EXPORT, '')), statements(EXPORT)];
}
