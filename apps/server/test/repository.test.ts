import { symlinkSync } from 'node:fs';
import path from 'node:path';
import { readRepository, serve } from '@heddle/server';
import { expect, test } from 'vitest';
import { arithmetic, clientOf, identity, scratch, write } from './support.js';

let count = 0;

function repository(files) {
  const folder = `repository-${count++}`;
  for (const [name, contents] of Object.entries(files)) write(path.join(folder, name), contents);
  return path.join(scratch, folder);
}

const versions = { 'net/1/model.onnx': identity('float32'), 'net/2/model.onnx': '', 'net/10/model.onnx': arithmetic };
const withConfig = (config) => readRepository(repository({ ...versions, 'net/config.pbtxt': config }));

const CONFIG = `# As Triton's users write them.
name: "net"
platform: "onnxruntime_onnx"
max_batch_size : 8
input [ { name: "a" data_type: TYPE_FP32 dims: [ -1 ] }, { name: 'b#' dims: -1, allow_ragged_batch: false } ]
input { name: "c" allow_ragged_batch: False }
instance_group [{ count: 2, kind: KIND_CPU }]
parameters { key: "x" value: { string_value: "{ \\" ]" } };
dynamic_batching { preferred_batch_size: [ 4, 8 ] max_queue_delay_microseconds: 1500 }
`;

test("a repository gives each model's latest version, and passes over what is no model", async () => {
  const clutter = { '.git/HEAD': '', '__MACOSX/net/x': '', 'README.md': '', 'net/old/model.onnx': '', 'net/011/x': '' };
  const folder = repository({ ...versions, ...clutter, '$RECYCLE.BIN/x': '', 'big/1/model.onnx/model.onnx': '' });
  expect(await readRepository(folder)).toEqual([
    { name: 'big', version: 1, path: path.join(folder, 'big/1/model.onnx/model.onnx') },
    { name: 'net', version: 10, path: path.join(folder, 'net/10/model.onnx') },
  ]);
});

test.for([CONFIG, `\ufeff${CONFIG.replaceAll('\n', '\r\n')}`])('a config turns batching on (%#)', async (config) => {
  expect(await withConfig(config)).toMatchObject([{ batching: { maxBatchSize: 8, maxDelayMs: 1.5 } }]);
});

test.for([
  ['max_batch_size: 8', [10]],
  ['version_policy: { all {} }', [10, 2, 1]],
  ['version_policy { latest: { num_versions: 2 } }', [10, 2]],
  ['version_policy { specific { versions: [1, 10] } }', [1, 10]],
])('%s serves %j, unbatched', async ([config, expected]) => {
  expect(await withConfig(config)).toMatchObject(expected.map((version) => ({ version, batching: undefined })));
});

test('a request reaches the version that it names, or else the highest', async () => {
  await using server = await serve({
    models: await withConfig('version_policy { specific { versions: [10, 1] } }'),
    port: 0,
  });
  const { call } = clientOf(server.url);
  expect(await call('/v2/models/net')).toMatchObject({ versions: ['1', '10'], inputs: [{ name: 'a' }, { name: 'b' }] });
  expect(await call('/v2/models/net/versions/1')).toMatchObject({ inputs: [{ name: 'x' }] });
});

test.for([
  ['name: "net"\ninput [ { name: "a" ', /config.pbtxt: line 2 has the end of the file where a field or "}" should be/],
  ['name: “net”', /line 1 has "“" where a value should be/],
  [Buffer.from(`\ufeff${CONFIG}`, 'utf16le'), /save it as UTF-8/],
  ['a {'.repeat(100), /nests more than 32/],
  [' '.repeat(2 ** 20 + 1), /past the limit/],
  ['backend: "python"', /is for "python"/],
  ['sequence_batching { }', /sequence_batching is not supported/],
  ['input { reshape: { shape: [] } }', /reshape is not supported/],
  ['dynamic_batching {}', /needs a max_batch_size/],
  ['version_policy { latest { num_versions: 0 } }', /version_policy in .* chooses no version/],
  ['version_policy { al {} }', /takes one of all, latest, specific, not "al"/],
  ['max_batch_size: many', /must be a whole number/],
  ['default_model_filename: "../../other.onnx"', /must not be a path/],
])('a config that cannot be followed is refused (%#)', async ([config, reason]) => {
  await expect(withConfig(config)).rejects.toThrow(reason);
});

test('a config that is a broken link is not taken for no config', async () => {
  const folder = repository(versions);
  symlinkSync('nowhere', path.join(folder, 'net/config.pbtxt'));
  await expect(readRepository(folder)).rejects.toThrow(/config.pbtxt: it is neither a file nor a link to one/);
});

test.for(['config.pbtxt.txt', 'Config.pbtxt'])('nor is one that is saved as %s', async (name) => {
  const folder = repository({ ...versions, [`net/${name}`]: CONFIG });
  await expect(readRepository(folder)).rejects.toThrow(`it is saved as ${name}`);
});

test('a folder that is laid out otherwise is told where a model belongs', async () => {
  await expect(readRepository(repository({ '1/model.onnx': '' }))).rejects.toThrow(/is the folder of one model/);
  await expect(readRepository(repository({ 'model.onnx': '' }))).rejects.toThrow(/One belongs at .*NAME.1.model.onnx/);
  await expect(readRepository(repository({ 'net/model.onnx': '' }))).rejects.toThrow(/belongs at .*net.1.model.onnx/);
  await expect(readRepository(path.join(scratch, 'none'))).rejects.toThrow(/is not a folder/);
});
