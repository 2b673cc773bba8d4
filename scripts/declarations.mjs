// The declarations that a package ships. They are CommonJS's, which both kinds of module may import, so one set serves
// both. An entry's `.d.ts` only passes them on.
import { readFileSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';

const RELATIVE = /((?:from |import ?\(?)['"])(\.[^'"]*)\.js(?=['"])/g;

/** The files to write for a package's `exports`, from what tsc has emitted. Only what an entry reaches is kept. */
export function declarationFiles(exports) {
  const entries = Object.values(exports).flatMap(({ types }) => (types ? resolve(types.default) : []));
  const files = [];
  // Iterating a Set also visits what is added during the loop, so this follows imports transitively.
  const reached = new Set(entries);
  for (const file of reached) {
    const text = readFileSync(file, 'utf8');
    for (const [, , stem] of text.matchAll(RELATIVE)) reached.add(resolve(dirname(file), `${stem}.d.ts`));
    files.push({ path: file.replace(/\.ts$/, '.cts'), contents: text.replaceAll(RELATIVE, '$1$2.cjs') });
    if (!entries.includes(file)) continue;
    const names = /^export default /m.test(text) ? ['*', '{ default }'] : ['*'];
    const from = `./${basename(file, '.d.ts')}.cjs`;
    files.push({ path: file, contents: names.map((what) => `export ${what} from '${from}';\n`).join('') });
  }
  return files;
}
