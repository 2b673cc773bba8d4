// One override puts @heddle/piscina under @angular/build, whose pools extend piscina's class.
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { INSTALL_TIMEOUT, installProject, node, tarballOf } from '../test/support/pack.js';
import { typeErrors } from './support/pack-types.js';

/** What @heddle/piscina depends on. A registry would supply these. */
const SIBLINGS = ['tasking', 'hip-callbacks', 'mem-stats', 'per-thread', 'types'].map((name) => `@heddle/${name}`);

let project;
const write = (file, text) => writeFileSync(path.join(project, file), text);

beforeAll(async () => {
  const siblings = Object.fromEntries(SIBLINGS.map((name) => [name, `file:${tarballOf(name)}`]));
  const fields = {
    // The last major version that runs on Node.js 20.
    dependencies: { '@angular/build': '20.3.43', ...siblings },
    overrides: { piscina: `file:${tarballOf('@heddle/piscina')}` },
  };
  // The two pools need neither Angular's compiler nor the native bundlers.
  project = await installProject(fields, ['--legacy-peer-deps', '--omit=optional']);
}, INSTALL_TIMEOUT);

test("Angular's JavaScript and Sass workers run on Heddle's pool", async () => {
  write(
    'colors.js',
    'export var Color;\n(function (Color) {\n  Color[Color["Red"] = 0] = "Red";\n})(Color || (Color = {}));\n',
  );
  write('sizes.scss', '$gap: 4px;\n');
  write(
    'build.cjs',
    `const tools = './node_modules/@angular/build/src/tools';
    const { JavaScriptTransformer } = require(tools + '/esbuild/javascript-transformer.js');
    const { SassWorkerImplementation } = require(tools + '/sass/sass-service.js');
    (async () => {
      const transformer = new JavaScriptTransformer({ sourcemap: false, advancedOptimizations: true }, 1);
      const script = Buffer.from(await transformer.transformFile('colors.js', true, false)).toString();
      await transformer.close();

      // The worker blocks while it asks this thread for the import, through a port that was transferred to it.
      const sass = new SassWorkerImplementation(false, 1);
      const { pathToFileURL } = require('node:url');
      const importer = { findFileUrl: (name) => pathToFileURL(name.replace('theme:', '') + '.scss') };
      const url = pathToFileURL('main.scss');
      const options = { url, importers: [importer], style: 'compressed' };
      const { css } = await sass.compileStringAsync('@use "theme:sizes" as sizes; a { b { margin: 2 * sizes.$gap } }', options);
      const error = await sass.compileStringAsync('a { margin: $none }', { url }).catch(({ message }) => message);
      await sass.close();

      const tasks = require('@heddle/per-thread').counter('heddle_pool_completed_total', { pool: 'piscina' }).total();
      console.log(JSON.stringify({ script, css, error, tasks }));
    })();`,
  );
  const { stdout, stderr } = await node(project, ['build.cjs']);
  expect({ ...JSON.parse(stdout), stderr }).toEqual({
    script: expect.stringContaining('export var Color = /*#__PURE__*/function (Color)'),
    css: 'a b{margin:8px}',
    error: expect.stringContaining('Undefined variable'),
    tasks: 3,
    stderr: '',
  });
});

test("code for piscina compiles, also Angular's declaration of its subclass", () => {
  const source = `
    import Default, { move, Piscina, type TaskQueue, workerData } from 'piscina';
    const queue: TaskQueue = new Default.FixedQueue();
    const sum: Promise<number> = new Default({ taskQueue: queue }).run(move(new Uint8Array(workerData.length)));
    // @ts-expect-error
    new Piscina<string, number>().run(1);
    // @ts-expect-error
    new Default({ maxThreads: '2' });
    export type Summary = [typeof sum, Piscina['histogram']['runTime']['p97_5']];\n`;
  const subclass = readFileSync(path.join(project, 'node_modules/@angular/build/src/utils/worker-pool.d.ts'), 'utf8');
  const files = { 'use.mts': source, 'use.cts': source, 'subclass.d.cts': subclass };
  for (const [file, text] of Object.entries(files)) write(file, text);
  expect(typeErrors(project, Object.keys(files), 'nodenext')).toEqual([]);
});
