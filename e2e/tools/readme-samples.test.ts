// Every code sample in a README is run, or compiled where it is a fragment. A sample whose first line is a comment that
// names a file is saved under that name, for the samples that follow it.
import { execFile, execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect, test } from 'vitest';
import { typeErrors } from './support/pack-types.js';
import { root } from '../test/support/pack-workspaces.js';
import { writeSampleFiles } from './support/sample-files.js';

const project = mkdtempSync(path.join(tmpdir(), 'heddle-samples-'));
afterAll(() => rmSync(project, { recursive: true }));
symlinkSync(path.join(root, 'node_modules'), path.join(project, 'node_modules'));
writeSampleFiles(project);

const node = async (...args) => (await promisify(execFile)(process.execPath, args, { cwd: project })).stdout;
const tracked = (pattern) =>
  execFileSync('git', ['ls-files', pattern], { cwd: root, encoding: 'utf8' }).trim().split('\n');
const read = (file) => readFileSync(path.join(root, file), 'utf8');

function blocksOf(readme) {
  const blocks = [...read(readme).matchAll(/^```(\w*)\n(.*?)^```$/gms)];
  return blocks.map(([whole, language, source], i) => {
    const next = blocks[i + 1];
    const isOutput = next?.[1] === 'text' && next.index === blocks[i].index + whole.length + 2;
    return { language, source, start: source.split('\n')[0], output: isOutput ? next[2] : undefined };
  });
}

/** What each fragment takes for granted, by how it starts. */
const fragments = {
  'collector.addSource(': `
    declare const collector: import('@heddle/per-thread/prometheus').Collector;
    declare const pool: import('piscina').Piscina;`,
  'const pool = new ThreadPool({ maxQueue': `
    import { task, type Task, ThreadPool } from '@heddle/tasking';
    declare const url: URL, address: string, rows: AsyncIterable<string>, work: { parse: Task<[string], number> };`,
  'import { currentTask,': `
    declare namespace WebAssembly { class Memory {} }
    declare const memory: WebAssembly.Memory, count: number, signal: AbortSignal;`,
};

describe.each(tracked('*README.md'))('%s', (readme) => {
  const blocks = blocksOf(readme);

  test('has code only in the languages that are checked here', () => {
    expect(blocks.filter(({ language }) => !['js', 'ts', 'json', 'sh', 'text'].includes(language))).toEqual([]);
    for (const { source } of blocks.filter(({ language }) => language === 'json')) JSON.parse(`{${source}}`);
  });

  test.for(blocks.filter(({ language }) => /^[jt]s$/.test(language)))(
    '$start',
    async ({ language, source, output }) => {
      const given = Object.entries(fragments).find(([start]) => source.startsWith(start))?.[1];
      if (given !== undefined) {
        writeFileSync(path.join(project, 'fragment.mts'), `${given}\n${source}export {};\n`);
        expect(typeErrors(project, ['fragment.mts'], 'nodenext')).toEqual([]);
      } else if (language === 'ts') {
        // It quotes the package's own source, which the build compiles.
        const sources = tracked(`${path.dirname(readme)}/src/*.ts`).map(read);
        expect(sources.some((text) => text.includes(source))).toBe(true);
      } else {
        const file = /^\/\/ (\w+\.mjs)/.exec(source)?.[1] ?? 'sample.mjs';
        writeFileSync(path.join(project, file), source);
        const printed = await node(file);
        if (output !== undefined) expect(printed).toBe(output);
        else expect(printed !== '').toBe(source.includes('console.log'));
      }
    },
  );

  const commands = blocks.flatMap(({ language, source }) =>
    language === 'sh' ? [...source.matchAll(/^(?:npx )?heddle (.*?) *(?:#.*)?$/gm)].map(([, args]) => args) : [],
  );
  test.for(commands)('heddle %s', async (args) => {
    expect(await node(path.join(root, 'bin/heddle.js'), ...args.split(/ +/))).toMatch(/\w/);
  });
});
