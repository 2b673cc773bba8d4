import { readFileSync } from 'node:fs';
import path from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { run, scratch } from './support.js';

test('the metrics of a piscina pool count a worker that is stuck, and then killed', async () => {
  const [stuck, killed] = (await run('piscina-metrics/main.js')).split('After it was killed');
  for (const text of [stuck, killed]) {
    expect(text).toContain('files_total{kind="corrupt"} 1');
    expect(text).toContain('files_total{kind="text"} 4');
  }
  expect(killed).toContain('compressed_bytes_count 4');
});

test("other people's APIs are heard, added up and reported", async () => {
  const printed = await run('trace-an-api/main.js');
  expect(printed).toContain('readFile(.pictureignore) failed with ENOENT');
  expect(printed).toMatch(/^report\.png is \d+x\d+$/m);
  expect(printed).toMatch(/ms {2}1 x fs\.readdir/);
  expect(printed).toMatch(/ms {2}1 x sharp\.metadata report\.png/);
  expect(readFileSync(path.join(scratch, 'report.html'), 'utf8')).toContain('list pictures');
});

test('each of two overlapping requests is followed through awaits and tasks to its own kernels', async () => {
  const printed = await run('follow-a-request/main.js');
  const above = [];
  const paths = [...printed.matchAll(/^ *[\d.]+ ms {2}( *)\S+?\.(.*) {2}\[/gm)].map(([, indent, name]) => {
    above.splice(indent.length / 2, Infinity, name);
    return above.join(' > ');
  });
  const kernels = paths.filter((each) => / > kernel [^>]+$/.test(each));
  expect(printed).toContain(`\n${kernels.length} kernels ran.`);
  const runs = ['sentiment', 'topic'].map((model) => {
    const request = `http.server POST /${model}`;
    expect(paths).toContain(`${request} > submit features > task features > level-1 split words`);
    return `${request} > level-1 classify > submit driveTask > task driveTask > run ${model}`;
  });
  expect(new Set(kernels.map((each) => each.split(' > kernel ')[0]))).toEqual(new Set(runs));
  expect(readFileSync(path.join(scratch, 'report.html'), 'utf8')).toContain('POST /topic');
});

test('the parallel filter finds the edge in every row, and no other', async () => {
  const [width, height] = [40, 333];
  const halves = Buffer.from(Array.from({ length: width * height }, (_, i) => (i % width < 20 ? 0 : 200)));
  await sharp(halves, { raw: { width, height, channels: 1 } }).toFile(path.join(scratch, 'halves.png'));
  await run('image-filter/main.js', 'halves.png', 'edges.png');
  const edges = await sharp(path.join(scratch, 'edges.png')).extractChannel(0).raw().toBuffer();
  expect([...edges]).toEqual(Array.from(halves, (_, i) => (i % width === 19 || i % width === 20 ? 200 : 0)));
});

test('the custom kernel is one kernel, and agrees with JavaScript', async () => {
  const printed = await run('fused-kernel/main.js');
  expect(printed).toContain('softScore: 1 kernel(s), 0 bytes of packed weights, 0 bytes of scratch');
  expect(Number(/from JavaScript: (\S+)/.exec(printed)[1])).toBeLessThan(1e-5);
});

test('the vector search finds the two vectors that its query is made of', async () => {
  expect(await run('vector-search/main.js')).toMatch(/^Next search, \S+ ms: 4242 \(0\.[78]\d\), 777 \(0\.[56]\d\), /m);
});
