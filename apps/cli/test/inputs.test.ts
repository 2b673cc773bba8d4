import { readFileSync } from 'node:fs';
import path from 'node:path';
import { Tensor } from '@heddle/onnx';
import { readTensor } from '@heddle/onnx/tools';
import { describe, expect, test } from 'vitest';
import { expectMistake, fixture, folderWith, heddle, heddleJson } from './support/heddle.js';
import { echo, port, stored, tokens } from './support/models.js';

const counting = Array.from({ length: 24 }, (_, i) => i);
const npy = (name) => readFileSync(fixture(`npy/${name}`));

/** Gives each file to an input of its own, all in one run, and returns what the model got. */
async function received(files, type) {
  const names = Object.keys(files);
  const folder = folderWith({ ...files, 'm.onnx': echo(Object.fromEntries(names.map((name) => [name, type]))) });
  const { outputs } = await heddleJson(
    ['run', 'm.onnx', ...names.flatMap((name) => ['-i', `${name}=${name}`])],
    folder,
  );
  return Object.fromEntries(outputs.map(({ shape, data }, i) => [names[i], { shape, data }]));
}

const allAs = (files, value) => Object.fromEntries(Object.keys(files).map((name) => [name, value]));

describe.concurrent('files as they are saved', () => {
  test("NumPy's orders, types and versions all give the same tensor, as .pb does", async () => {
    const names = [
      'float32',
      'float16',
      'float64',
      'big-endian',
      'fortran',
      'fortran-big-endian-int64',
      'version-2',
      'version-3',
    ];
    const files = {
      ...Object.fromEntries(names.map((name) => [`${name}.npy`, npy(`${name}.npy`)])),
      'no extension': npy('fortran.npy'),
      'a=b é.PB': stored('other', new Tensor('float64', counting, [2, 3, 4])),
    };
    expect(await received(files, port(['n', 3, 4]))).toEqual(allAs(files, { shape: [2, 3, 4], data: counting }));
  });

  test("JSON's encodings and layouts all give the same tensor", async () => {
    const nested = JSON.stringify(
      [
        [
          [1, 2.5],
          [-3, 4e-2],
        ],
      ],
      null,
      2,
    ).replaceAll('\n', '\r\n');
    const data = [1, 2.5, -3, 4e-2];
    const files = {
      'marked.json': `\ufeff${nested}\r\n`,
      'utf-16.txt': Buffer.from(`\ufeff${nested}`, 'utf16le'),
      'utf-16be.json': Buffer.from(nested, 'utf16le').swap16(),
      'no-batch.json': '[[1, 2.5], [-3, 0.04]]',
      'flat.json': JSON.stringify(data),
      'shaped.json': JSON.stringify({ shape: [1, 2, 2], data }),
      'tensor.json': JSON.stringify(new Tensor('float32', data, [1, 2, 2])),
      'strings.json': JSON.stringify(data.map(String)),
    };
    expect(await received(files, port([1, 2, 2]))).toEqual(
      allAs(files, { shape: [1, 2, 2], data: data.map(Math.fround) }),
    );
  });

  test('int64 keeps every digit, in and out, and NaN and infinities pass', async () => {
    const folder = folderWith({
      'm.onnx': echo({ a: port([2], 'int64'), b: port([2], 'int64'), c: port([4]) }),
      'feeds.json':
        '{"b": [9223372036854775807, -9007199254740993], "c": [NaN, -Infinity, 0.50000000000000000001, 1e0000000000000001], "text": "\\"NaN"}',
    });
    const { stdout } = await heddle(
      ['--json', 'run', 'm.onnx', '-i', 'feeds.json', '-i', `a=${fixture('npy/long-integers.npy')}`],
      folder,
    );
    expect(stdout.match(/"data": \[9223372036854775807, -9007199254740993]/g)).toHaveLength(2);
    expect(JSON.parse(stdout).outputs[2]).toMatchObject({ data: ['NaN', '-Infinity', 0.5, 10], nanCount: 1, max: 10 });
  });

  test('float16 is rounded to the nearest, and ties to even', async () => {
    const given = [1 + 2 ** -11, 1 + 3 * 2 ** -11, 65519, -0.1, 2 ** -24, 2 ** -25, 2047.9, 0];
    const { 'x.json': got } = await received({ 'x.json': JSON.stringify(given) }, port([8], 'float16'));
    expect(got.data).toEqual([1, 1 + 2 ** -9, 65504, -0.0999755859375, 2 ** -24, 0, 2048, 0]);
  });
});

describe.concurrent('inputs that are not files', () => {
  const folder = folderWith({ 'm.onnx': tokens, 'b.pb': stored('b', new Tensor('int32', [1, 1, 0], [3])) });
  const dataOf = async (flags) => (await heddleJson(`run m.onnx ${flags}`, folder)).outputs.map(({ data }) => data);

  test('seeded integers are rows of their table, ones, or what a branch tests for, and follow the seed', async () => {
    const [[ids, mask, rate], [again], [other]] = await Promise.all(
      [1, 1, 2].map((seed) => dataOf(`--dim length=600 --seed ${seed}`)),
    );
    expect([Math.min(...ids), Math.max(...ids), ids.length]).toEqual([0, 49, 600]);
    expect([new Set(mask), rate]).toEqual([new Set([1]), [22050]]);
    expect(again).toEqual(ids);
    expect(other).not.toEqual(ids);
  });

  test('a .pb finds its input by name, a value may be in the flag, and the rest take their sizes', async () => {
    const [ids, mask, rate] = await dataOf('-i b.pb -i rate=8000 --seed 0');
    expect([ids.length, mask, rate]).toEqual([3, [1, 1, 0], [-8000]]);
  });
});

describe.concurrent('a wrong input gets one line that names the cause', () => {
  const folder = folderWith({
    'm.onnx': echo({ x: port(['n', 3, 4]) }),
    'tokens.onnx': tokens,
    'cut.npy': npy('float32.npy').subarray(0, 200),
    'cut.pb': stored('x', new Tensor('float32', counting, [2, 3, 4])).subarray(0, 50),
    'ragged.json': '[[1, 2], [3]]',
    'comma.json': '[\r\n1,\r\n2\r\n3]',
    'null.json': '[[1, null]]',
    'notes.txt': 'some notes',
    ...Object.fromEntries(
      ['objects.npy', 'records.npy', 'archive.npz', 'long-integers.npy', 'float32.npy'].map((name) => [
        name,
        npy(name),
      ]),
    ),
  });

  test.for([
    ['m.onnx -i lost.npy', /lost\.npy: there is no such file/],
    ['m.onnx -i cut.npy', /truncated: float32 \[2, 3, 4] takes 96 bytes, and it has 72/],
    ['m.onnx -i cut.pb', /cut\.pb: it is not an ONNX TensorProto, or it is truncated/],
    ['m.onnx -i objects.npy', /pickled Python objects/],
    ['m.onnx -i records.npy', /records with named fields/],
    ['m.onnx -i archive.npz', /ZIP archive/],
    ['m.onnx -i long-integers.npy', /element 0 is 9223372036854775807, which float32 cannot hold/],
    ['m.onnx -i ragged.json', /the item at \[1] is not a list of 2/],
    ['m.onnx -i comma.json', /not valid JSON .* line 4/],
    ['m.onnx -i null.json', /the item at \[0, 1] is null/],
    ['m.onnx -i notes.txt', /notes\.txt.*Use \.npy, ONNX \.pb, JSON, or a picture/],
    ['m.onnx -i float32.npy --dim n=5', /its shape is \[2, 3, 4], and the model needs \[5, 3, 4]/],
    ['m.onnx -i y=float32.npy', /no input "y"\. Its inputs are "x"/],
    ['m.onnx --dim m=2', /no dimension "m"\. They have n/],
    ['m.onnx --dim n=999999999 --seed 0', /past the limit of 2 GiB/],
    ['m.onnx', /needs "x" \(float32 \[n, 3, 4]\)\. Pass --input x=FILE/],
    ['tokens.onnx -i float32.npy', /Say which input/],
    ['tokens.onnx -i rate=0.5', /element 0 is 0\.5, which int64 cannot hold/],
  ])('run %s', async ([args, message]) => {
    expectMistake(await heddle(`run ${args}`, folder), message);
  });
});

const data = process.env.HEDDLE_TEST_DATA;

test.skipIf(!data)(
  'a real model gives its recorded output from its recorded input (needs HEDDLE_TEST_DATA)',
  async () => {
    const folder = path.join(data, 'models/mnist-8');
    const { outputs } = await heddleJson('run model.onnx -i test_data_set_0/input_0.pb', folder);
    const { tensor } = readTensor(readFileSync(path.join(folder, 'test_data_set_0/output_0.pb')));
    expect(outputs[0].data).toEqual(Array.from(tensor.data, (value) => expect.closeTo(value, 2)));
  },
);
