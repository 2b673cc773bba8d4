import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { bin, execute, expectMistake, fixture, folderWith, heddle, heddleJson } from './support/heddle.js';
import { echo, model, node, port } from './support/models.js';

describe.concurrent('--output', () => {
  test('writes the same bytes as NumPy', async () => {
    const inputs = {
      float32: port([2, 3, 4]),
      float16: port([2, 3, 4], 'float16'),
      'long-integers': port([2], 'int64'),
      'scalar-bool': port([], 'bool'),
    };
    const folder = folderWith({ 'm.onnx': echo(inputs) });
    const names = Object.keys(inputs);
    const flags = names.flatMap((name) => ['-i', `${name}=${fixture(`npy/${name}.npy`)}`]);
    const { outputs } = await heddleJson(['run', 'm.onnx', ...flags, '--output', 'new/résultats 1'], folder);
    expect(outputs.map(({ file }) => file)).toEqual(
      names.map((name) => path.join(folder, 'new/résultats 1', `${name}_out.npy`)),
    );
    expect(outputs.map(({ file }) => readFileSync(file))).toEqual(
      names.map((name) => readFileSync(fixture(`npy/${name}.npy`))),
    );
  });

  const names = ['a/b', 'a_b', 'A:B', '../up', '///', 'CON', 'é'.repeat(300)];
  const many = model({
    nodes: names.map((name) => node('Neg', ['x'], [name])),
    inputs: { x: port([1000]) },
    outputs: Object.fromEntries(names.map((name) => [name, port([1000])])),
  });
  const listing = (folder) => readdirSync(folder, { recursive: true }).sort();

  test("gives odd names safe and distinct files, and keeps the folder's others", async () => {
    const folder = folderWith({ 'm.onnx': many, 'out/notes.txt': 'mine', 'out/a_b.npy': 'old' });
    const { outputs } = await heddleJson('run m.onnx --seed 0 -o out', folder);
    const files = ['a_b-2', 'a_b', 'A_B-3', 'up', 'output', '_CON', 'é'.repeat(100)].map((stem) => `${stem}.npy`);
    expect(outputs.map(({ file }) => path.relative(path.join(folder, 'out'), file))).toEqual(files);
    expect(listing(path.join(folder, 'out'))).toEqual([...files, 'notes.txt'].sort());
    expect(readFileSync(path.join(folder, 'out/a_b.npy'))).toHaveLength(128 + 4000);
  });

  test.for([
    ['is a file', { out: '' }, '--seed 0', /out: it is a file/],
    [
      'holds the labels under the same name',
      { 'out/up.npy': 'a\nb\nc\nd' },
      '--seed 0 --labels out/up.npy',
      /would replace the input up\.npy/,
    ],
    ['has a folder in the way', { 'out/up.npy/kept': '' }, '--seed 0', /up\.npy there is a folder/],
    [
      'holds the input under the same name',
      { 'out/up.npy': readFileSync(fixture('npy/float32.npy')) },
      '-i out/up.npy',
      /would replace the input up\.npy/,
    ],
  ])('that %s is left as it was', async ([, files, flags, message]) => {
    const folder = folderWith({
      ...files,
      'm.onnx': model({
        nodes: [node('ReduceMax', ['x'], ['first'], { axes: [0, 1] }), node('Abs', ['x'], ['up'])],
        inputs: { x: port([2, 3, 4]) },
        outputs: { first: port(), up: port() },
      }),
    });
    const before = listing(folder);
    expectMistake(await heddle(`run m.onnx ${flags} -o out`, folder), message);
    expect(listing(folder)).toEqual(before);
  });

  test.for(['run', 'profile'])('of %s cannot be empty, as a shell variable that is not set is', async (command) => {
    const folder = folderWith({ 'm.onnx': many });
    expectMistake(await heddle([command, 'm.onnx', '--seed', '0', '-o', ''], folder), /--output.*Give a folder/);
    expect(listing(folder)).toEqual(['m.onnx']);
  });

  test.skipIf(process.platform !== 'linux').for([
    [
      'a folder that was deleted',
      'mkdir gone; exec 3<gone; rmdir gone',
      '/dev/fd/3/out',
      /no folder can be made there/,
    ],
    ['a broken link', 'ln -s nowhere link', 'link/out', /a broken link/],
  ])('inside %s is refused', async ([, setUp, output, message]) => {
    const args = [
      '-c',
      `${setUp}; exec "$@"`,
      'sh',
      process.execPath,
      bin,
      'run',
      'm.onnx',
      '--seed',
      '0',
      '-o',
      output,
    ];
    expectMistake(await execute('sh', args, folderWith({ 'm.onnx': many })), message);
  });

  test.skipIf(process.platform === 'win32')('leaves nothing when a write fails half way', async () => {
    const folder = folderWith({ 'm.onnx': many });
    const limited = [
      '-c',
      'ulimit -f 2; exec "$@"',
      'sh',
      process.execPath,
      bin,
      ...'run m.onnx --seed 0 -o new/out'.split(' '),
    ];
    expectMistake(await execute('sh', limited, folder), /Cannot write to .*out: EFBIG/);
    expect(existsSync(path.join(folder, 'new'))).toBe(false);
  });
});

describe.concurrent('what is printed', () => {
  const labels = ['ant', 'bee', 'crème brûlée'];
  const folder = folderWith({
    'm.onnx': echo({ x: port(['n', 'classes']) }),
    'windows.txt': `\ufeff${labels.join(' \r\n')}\r\n\r\n`,
    'legacy.txt': Buffer.from(labels.join('\r'), 'latin1'),
    'config.json': JSON.stringify({ id2label: { 2: labels[2], 0: labels[0], 1: labels[1] } }),
  });

  test('is a summary and the top five of a long row', async () => {
    const { stdout } = await heddle('run m.onnx -i [0,9,1,8,2,7,3,6,4,5]', folder);
    expect(stdout).toContain('x_out: float32 [1, 10]\n  min 0, max 9, mean 4.5\n');
    expect(Array.from(stdout.matchAll(/^ +(\d) +(\d)$/gm), ([, index, score]) => `${index}:${score}`)).toEqual([
      '1:9',
      '3:8',
      '5:7',
      '7:6',
      '9:5',
    ]);
  });

  test.for(['windows.txt', 'config.json'])('names the classes of each row from %s', async (file) => {
    const { outputs } = await heddleJson(`run m.onnx -i [[1,2,3],[5,4,0]] --labels ${file} --top 1`, folder);
    expect(outputs[0].top).toEqual([
      [{ index: 2, score: 3, label: 'crème brûlée' }],
      [{ index: 0, score: 5, label: 'ant' }],
    ]);
  });

  test('says so when labels are not UTF-8', async () => {
    const { stdout, stderr } = await heddle('run m.onnx -i [1,2,3] --labels legacy.txt', folder);
    expect(stdout).toMatch(/^ +2 +3 {2}crème brûlée$/m);
    expect(stderr).toMatch(/legacy\.txt is not UTF-8/);
  });

  test('is an error if the labels are too few, and nothing is written', async () => {
    expectMistake(await heddle('run m.onnx -i [1,2,3,4] --labels windows.txt -o out', folder), /has 3 labels.*\[1, 4]/);
    expect(existsSync(path.join(folder, 'out'))).toBe(false);
  });
});

describe.concurrent('values that are not tensors of numbers', () => {
  const classifier = model({
    domains: { 'ai.onnx.ml': 1 },
    nodes: [
      node('ai.onnx.ml:OneHotEncoder', ['word'], ['hot'], { cats_strings: ['cat', 'né😀'] }),
      node('ai.onnx.ml:ZipMap', ['hot'], ['scores'], { classlabels_strings: ['feline', 'other'] }),
      node('SequenceConstruct', ['word', 'word'], ['twice']),
    ],
    inputs: { word: port(['n'], 'string') },
    outputs: { scores: {}, twice: { ...port(['n'], 'string'), within: ['sequence'] } },
  });

  test('strings go in, and maps and sequences come out as tensors', async () => {
    const folder = folderWith({ 'm.onnx': classifier });
    const flags = ['run', 'm.onnx', '-i', '["né😀","cat"]'];
    const { outputs } = await heddleJson(flags, folder);
    expect(outputs).toMatchObject([
      { name: 'scores', shape: [2, 2], keys: ['feline', 'other'], data: [0, 1, 1, 0] },
      { name: 'twice.0', type: 'string', data: ['né😀', 'cat'] },
      { name: 'twice.1' },
    ]);
    const { stdout } = await heddle([...flags, '-o', 'out'], folder);
    expect(stdout).toMatch(/0 +1 +1 +other[^]*"né😀", "cat"/);
    const file = readFileSync(path.join(folder, 'out/twice.0.npy'));
    expect(file.toString('latin1', 10, 128)).toMatch(/'descr': '<U3'.*'shape': \(2,\)/);
    expect(String.fromCodePoint(...new Uint32Array(Uint8Array.from(file.subarray(128)).buffer))).toBe('né😀cat');
  });

  test('strings are seeded', async () => {
    const { inputs } = await heddleJson(
      'bench m.onnx --runs 1 --warmup 0 --dim n=3',
      folderWith({ 'm.onnx': classifier }),
    );
    expect(inputs).toEqual([{ name: 'word', type: 'string', shape: [3], source: 'seeded' }]);
  });

  test.for([
    ['numbers for strings', classifier, '-i [1]', /\[0] is 1, where a string should be/],
    ['a sequence input', echo({ x: { ...port([1]), within: ['sequence'] } }), '--seed 0', /only a program can feed/],
  ])('refuses %s', async ([, bytes, flags, message]) =>
    expectMistake(await heddle(`run m.onnx ${flags}`, folderWith({ 'm.onnx': bytes })), message),
  );
});
