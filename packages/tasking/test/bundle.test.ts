import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { buildSync } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';

const work = `
  import { threadId } from 'node:worker_threads';
  import { currentTask } from '@heddle/tasking';
  export const add = (a, b) => [a + b, threadId > 0, currentTask().pool.size];`;
const main = (file) => `
  import path from 'node:path';
  import { task, ThreadPool } from '@heddle/tasking';
  const add = task(path.join(path.dirname(process.argv[1]), '${file}'), 'add');
  new ThreadPool({ size: 2 }).run(add, [1, 2]).then((result) => console.log(JSON.stringify(result)));`;

test.each([
  ['esm', 'mjs', false],
  ['cjs', 'cjs', false],
  ['esm', 'mjs', true],
])(
  'a pool runs from an esbuild bundle in %s (.%s, minified: %s), with no node_modules',
  (format, extension, minify) => {
    const folder = mkdtempSync(path.join(tmpdir(), 'tasking-bundle-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    for (const [name, contents] of Object.entries({ work, main: main(`work.${extension}`) })) {
      const { warnings } = buildSync({
        stdin: { contents, resolveDir: import.meta.dirname },
        outfile: path.join(folder, `${name}.${extension}`),
        bundle: true,
        platform: 'node',
        format,
        minify,
      });
      expect(warnings).toEqual([]);
    }
    const output = execFileSync(process.execPath, [path.join(folder, `main.${extension}`)], {
      encoding: 'utf8',
      timeout: 30_000,
    });
    expect(JSON.parse(output)).toEqual([3, true, 2]);
  },
);
