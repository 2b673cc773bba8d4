// The packed libraries in esbuild's bundles, and as only the files that @vercel/nft traces.
import { cpSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { nodeFileTrace } from '@vercel/nft';
import { buildSync, transformSync } from 'esbuild';
import { beforeAll, describe, expect, test } from 'vitest';
import { install, INSTALL_TIMEOUT, newFolder, node } from '../test/support/pack.js';
import { env, scored, writePrograms } from './support/deployed.js';

let project;
beforeAll(async () => {
  project = await install('@heddle/onnx');
  writePrograms(project);
}, INSTALL_TIMEOUT);

async function printedBy(folder, file) {
  cpSync(path.join(project, 'mnist.onnx'), path.join(folder, 'mnist.onnx'));
  const { stdout, stderr } = await node(folder, [file], { env });
  return { ...JSON.parse(stdout), stderr };
}

describe.each([
  ['esm', 'mjs', {}],
  ['cjs', 'cjs', {}],
  ['esm', 'mjs', { minify: true, conditions: ['heddle-no-tracing', 'module'] }],
])('a bundle in %s, as .%s with %j,', (format, extension, options) => {
  function bundleIn(folder) {
    const [entryPoints, outfile] = [[path.join(project, 'print.mjs')], path.join(folder, `bundle.${extension}`)];
    expect(buildSync({ entryPoints, outfile, format, bundle: true, platform: 'node', ...options }).warnings).toEqual(
      [],
    );
    return printedBy(folder, outfile);
  }

  test('runs on the pool with no node_modules, and warns once that it lacks koffi', async () => {
    const { stderr, ...result } = await bundleIn(newFolder('alone'));
    expect(result).toEqual({ ...scored, target: 'wasm' });
    expect(stderr.match(/HEDDLE_FALLBACK.*koffi/g)).toHaveLength(1);
  });

  test('runs native code where it can reach koffi', async () => {
    expect(await bundleIn(mkdtempSync(path.join(project, 'beside-')))).toEqual({ ...scored, stderr: '' });
  });
});

describe('@vercel/nft', () => {
  const trace = async (base, file) => [...(await nodeFileTrace([path.join(base, file)], { base })).fileList];

  test.each(['mjs', 'cjs'])('traces all that a .%s file needs for native code on the pool', async (extension) => {
    for (const name of ['score', 'print']) {
      const source = readFileSync(path.join(project, `${name}.mjs`), 'utf8').replace('score.mjs', 'score.cjs');
      writeFileSync(path.join(project, `${name}.cjs`), transformSync(source, { format: 'cjs' }).code);
    }
    const copy = newFolder('traced');
    const file = `print.${extension}`;
    for (const each of await trace(project, file)) cpSync(path.join(project, each), path.join(copy, each));
    expect(await printedBy(copy, file)).toEqual({ ...scored, stderr: '' });
  });

  test.each([
    ['linux', 'x64', ['linux_x64', 'musl_x64']],
    ['linux', 'arm64', ['linux_arm64', 'musl_arm64']],
    ['win32', 'x64', ['win32_x64']],
    ['darwin', 'x64', ['darwin_x64']],
    ['darwin', 'arm64', ['darwin_arm64']],
  ])("traces each of koffi's binaries in an install for %s on %s", async (os, cpu, builds) => {
    const other = await install('@heddle/xnn-fusion', [`--os=${os}`, `--cpu=${cpu}`]);
    expect(readdirSync(path.join(other, 'node_modules/@koromix'))).toEqual([`koffi-${os}-${cpu}`]);
    writeFileSync(path.join(other, 'index.mjs'), `import '@heddle/xnn-fusion';`);
    const binaries = (await trace(other, 'index.mjs')).filter((file) => file.endsWith('.node'));
    expect(binaries.map((file) => path.basename(path.dirname(file))).sort()).toEqual(builds);
  });
});
