import { deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { model, node } from '../../../packages/onnx/test/support/writer.js';
import { arithmetic, identity, input, lookUp, start } from './support.js';

const [a, b] = [input('a', [1, 2]), input('b', [3, 4])];
const bytesOf = (array) => Buffer.from(array.buffer);

async function inferBinary(url, fields, ...binary) {
  const json = Buffer.from(fields ? JSON.stringify(fields) : '');
  const headers = { 'inference-header-content-length': json.length };
  const body = Buffer.concat([json, ...binary]);
  const response = await fetch(`${url}/v2/models/m/infer`, { method: 'POST', headers, body });
  const bytes = Buffer.from(await response.arrayBuffer());
  const length = Number(response.headers.get('inference-header-content-length') ?? bytes.length);
  return { status: response.status, ...JSON.parse(bytes.subarray(0, length)), binary: bytes.subarray(length) };
}

const inBinary = (name, datatype, shape, size) => ({ name, datatype, shape, parameters: { binary_data_size: size } });

test('it listens on loopback, and reports its health and metadata', async () => {
  const { url, call } = await start({ m: arithmetic });
  const port = (name) => ({ name, datatype: 'FP32', shape: [-1, -1] });
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect(await call('/v2')).toMatchObject({ name: 'heddle', version: /^\d/, extensions: ['binary_tensor_data'] });
  expect(await call('/v2/health/live')).toEqual({ status: 200, live: true });
  expect(await call('/v2/health/ready')).toEqual({ status: 200, ready: true });
  expect(await call('/v2/models/m/versions/1/ready')).toEqual({ status: 200, name: 'm', ready: true });
  expect(await call('/v2/models/m')).toEqual({
    status: 200,
    name: 'm',
    versions: ['1'],
    platform: 'onnx_onnxv1',
    inputs: ['a', 'b'].map(port),
    outputs: ['sum', 'product'].map(port),
  });
});

test('it gives every output, or those that are asked for, under the id of the request', async () => {
  const { infer } = await start({ m: arithmetic });
  const [sum, product] = [input('sum', [4, 6]), input('product', [3, 8])];
  const head = { status: 200, model_name: 'm', model_version: '1' };
  expect(await infer('m', { id: '"7"', inputs: [b, a] })).toEqual({ ...head, id: '"7"', outputs: [sum, product] });
  const nested = { ...a, data: [[1, 2]] };
  expect(await infer('m', { inputs: [nested, b], outputs: [{ name: 'product' }] })).toEqual({
    ...head,
    outputs: [product],
  });
});

describe.each([
  ['bool', 'BOOL', [true, false], Uint8Array.of(1, 0)],
  ['uint8', 'UINT8', [0, 255], Uint8Array.of(0, 255)],
  ['int8', 'INT8', [-128, 127], Int8Array.of(-128, 127)],
  ['uint16', 'UINT16', [0, 65535], Uint16Array.of(0, 65535)],
  ['int16', 'INT16', [-32768, 1], Int16Array.of(-32768, 1)],
  ['uint32', 'UINT32', [0, 2 ** 32 - 1], Uint32Array.of(0, 2 ** 32 - 1)],
  ['int32', 'INT32', [-(2 ** 31), 1], Int32Array.of(-(2 ** 31), 1)],
  ['uint64', 'UINT64', [0, 2 ** 40], BigUint64Array.of(0n, 2n ** 40n)],
  ['int64', 'INT64', [-1, 2 ** 40], BigInt64Array.of(-1n, 2n ** 40n)],
  ['float16', 'FP16', [1.5, '-Infinity'], Uint16Array.of(0x3e00, 0xfc00)],
  ['float32', 'FP32', [0.25, 'Infinity'], Float32Array.of(0.25, Infinity)],
  ['float64', 'FP64', [0.1, 'NaN'], Float64Array.of(0.1, NaN)],
  ['string', 'BYTES', ['é"', ''], Uint8Array.of(3, 0, 0, 0, 0xc3, 0xa9, 34, 0, 0, 0, 0)],
])('%s', (type, datatype, data, array) => {
  test('goes from JSON to binary and back', async () => {
    const { url } = await start({ m: identity(type) });
    const bytes = bytesOf(array);
    const toBinary = { inputs: [input('x', data, datatype)], parameters: { binary_data_output: true } };
    expect(await inferBinary(url, toBinary)).toMatchObject({
      outputs: [inBinary('y', datatype, [1, 2], bytes.length)],
      binary: bytes,
    });
    const { outputs } = await inferBinary(url, { inputs: [inBinary('x', datatype, [1, 2], bytes.length)] }, bytes);
    expect(outputs).toEqual([input('y', data, datatype)]);
  });
});

test('a zero keeps its sign in JSON, and a bare NaN is told how to come', async () => {
  const { post } = await start({ m: identity('float32') });
  const send = (list) =>
    post('/v2/models/m/infer', JSON.stringify({ inputs: [input('x', [7, 7])] }).replace('7,7', list));
  expect((await send('-0.0,0')).outputs[0].data).toEqual([-0, 0]);
  expect((await send('1,NaN')).error).toMatch(/Send NaN and infinities as strings/);
});

test("a colon in an endpoint's path is plain text", async () => {
  const { post } = await start({}, { endpoints: { '/m:a': () => ({ is: 'a' }), '/m:b': () => ({ is: 'b' }) } });
  const answers = await Promise.all(['/m:a', '/m:b', '/mx'].map((route) => post(route, '')));
  expect(answers).toMatchObject([{ is: 'a' }, { is: 'b' }, { status: 404 }]);
});

test('every byte but 0 is true', async () => {
  const { url } = await start({ m: identity('bool') });
  const fields = { inputs: [inBinary('x', 'BOOL', [1, 3], 3)], parameters: { binary_data_output: true } };
  expect((await inferBinary(url, fields, Buffer.of(0, 1, 255))).binary).toEqual(Buffer.of(0, 1, 1));
});

test('a large output in JSON and one in binary share a response', async () => {
  const { url } = await start({ m: arithmetic });
  const data = Float32Array.from({ length: 5000 }, (_, i) => i % 7);
  const inputs = [inBinary('a', 'FP32', [1, data.length], data.byteLength), input('b', [2])];
  const outputs = [{ name: 'sum', parameters: { binary_data: true } }, { name: 'product' }];
  const answer = await inferBinary(url, { inputs, outputs }, bytesOf(data));
  expect(answer.binary.equals(bytesOf(data.map((x) => x + 2)))).toBe(true);
  expect(answer.outputs[1].data.join()).toBe(data.map((x) => x * 2).join());
});

test('an int64 past 2^53 keeps every digit, or is refused', async () => {
  const { url, infer } = await start({ m: identity('int64') });
  const body = JSON.stringify({ inputs: [input('x', ['9007199254740993'], 'INT64')] });
  expect(await (await fetch(`${url}/v2/models/m/infer`, { method: 'POST', body })).text()).toContain(
    '[9007199254740993]',
  );
  expect((await infer('m', { inputs: [input('x', [2 ** 53], 'INT64')] })).error).toMatch(/too large to be exact/);
});

test('binary data follows the order of the request, beside JSON data', async () => {
  const { url } = await start({ m: arithmetic });
  const inputs = [inBinary('b', 'FP32', [1, 1], 4), inBinary('a', 'FP32', [1, 2], 8)];
  const outputs = [{ name: 'product' }, { name: 'sum', parameters: { binary_data: true } }];
  expect(await inferBinary(url, { inputs, outputs }, bytesOf(Float32Array.of(10, 1, 2)))).toMatchObject({
    outputs: [input('product', [10, 20]), inBinary('sum', 'FP32', [1, 2], 8)],
    binary: bytesOf(Float32Array.of(11, 12)),
  });
});

test('an input that follows one of an odd size is read whole', async () => {
  const ports = (names) => ({
    [names[0]]: { type: 'uint8', dims: ['n'] },
    [names[1]]: { type: 'float64', dims: ['m'] },
  });
  const nodes = [node('Identity', ['a'], ['c']), node('Neg', ['b'], ['d'])];
  const { url } = await start({ m: model({ inputs: ports('ab'), outputs: ports('cd'), nodes }) });
  const inputs = [inBinary('a', 'UINT8', [3], 3), inBinary('b', 'FP64', [1], 8)];
  const { outputs } = await inferBinary(url, { inputs }, Buffer.of(1, 2, 3), bytesOf(Float64Array.of(0.1)));
  expect(outputs.map(({ data }) => data)).toEqual([[1, 2, 3], [-0.1]]);
});

test('a body of bytes alone is the only input', async () => {
  const pairs = { type: 'float32', dims: ['n', 2] };
  const { url } = await start({
    m: model({ inputs: { x: pairs }, outputs: { y: pairs }, nodes: [node('Neg', ['x'], ['y'])] }),
  });
  expect(await inferBinary(url, undefined, bytesOf(Float32Array.of(1, 2, 3, 4)))).toMatchObject({
    outputs: [{ shape: [2, 2] }],
    binary: bytesOf(Float32Array.of(-1, -2, -3, -4)),
  });
  expect((await inferBinary(url, undefined, Buffer.alloc(12))).error).toMatch(/needs 16 bytes, not 12/);
});

test('a large body is read and written on the pool, with the same results and errors', async () => {
  const { infer, metrics } = await start({ m: identity('float32') });
  const tasks = async () => (await metrics())['heddle_pool_completed_total{pool="heddle"}'] ?? 0;
  const data = Array.from({ length: 30_000 }, (_, i) => i / 4);
  const before = await tasks();
  expect((await infer('m', { inputs: [input('x', data)] })).outputs[0].data).toEqual(data);
  expect((await tasks()) - before).toBeGreaterThanOrEqual(2);
  expect(await infer('m', { inputs: [input('x', [...data, null])] })).toEqual({
    status: 400,
    error: 'The input "x": element 30000, null, is not a value of FP32.',
  });
});

test('a body may be compressed, start with a byte order mark, or have any Content-Type', async () => {
  const { post } = await start({ m: arithmetic });
  const json = JSON.stringify({ inputs: [a, b] });
  for (const [body, headers] of [
    [gzipSync(json), { 'content-encoding': 'gzip' }],
    [deflateSync(json), { 'content-encoding': 'deflate' }],
    [`\ufeff${json}`, { 'content-type': 'application/json' }],
    [json, { 'content-type': 'application/x-www-form-urlencoded' }],
    [json, { 'content-type': 'json' }],
    [json, { 'content-type': '' }],
  ]) {
    expect((await post('/v2/models/m/infer', body, { headers })).outputs[0].data).toEqual([4, 6]);
  }
});

test('a bad request gets 400 and its reason, and the server goes on', async () => {
  const { url, post, infer } = await start({ m: arithmetic, ids: lookUp, text: identity('string') });
  const withA = (fields) => infer('m', { inputs: [{ ...a, ...fields }, b] });
  const raw = (body, headers) => post('/v2/models/m/infer', body, { headers });
  const binaryA = (size, length) =>
    inferBinary(url, { inputs: [inBinary('a', 'FP32', [1, 2], size), b] }, Buffer.alloc(length));
  for (const [answer, reason] of [
    [raw(''), /no body/],
    [raw('{"inputs":'), /not JSON/],
    [raw(Buffer.from('{}', 'utf16le')), /not JSON in UTF-8/],
    [raw('[]'), /must be a JSON object/],
    [raw('{}', { 'inference-header-content-length': 3 }), /the body has 2 bytes/],
    [raw('{}', { 'inference-header-content-length': 0 }), /one input/],
    [raw('{}', { 'content-encoding': 'gzip' }), /cannot be read/],
    [raw('{}', { 'content-encoding': 'br' }), /"br" is not supported/],
    [infer('m', {}), /"inputs" must be an array/],
    [infer('m', { id: 1, inputs: [a, b] }), /"id" must be a string/],
    [infer('m', { inputs: [a] }), /"b" is missing/],
    [infer('m', { inputs: [a, a, b] }), /"a" is given twice/],
    [infer('m', { inputs: [a, b], outputs: [{ name: '__proto__' }] }), /no output "__proto__"/],
    [infer('m', { inputs: [a, b], outputs: [{ name: 'sum', parameters: { classification: 2 } }] }), /not supported/],
    [withA({ name: 'c' }), /no input "c". It has "a", "b"/],
    [withA({ datatype: 'FP64' }), /must be FP32, not "FP64"/],
    [withA({ shape: [2] }), /must be \[-1, -1\], not \[2\]/],
    [withA({ shape: [-1, 2] }), /whole numbers/],
    [withA({ shape: [1, 3] }), /needs 3 elements, not 2/],
    [withA({ data: undefined }), /needs "data"/],
    [withA({ data: [[1], [2]] }), /nested "data"/],
    [withA({ data: [1, '2'] }), /element 1, "2", is not/],
    [withA({ shape: [1, 3], data: [1, 2, 3] }), /broadcast/],
    [binaryA(8, 4), /has 4 more bytes/],
    [binaryA(4, 4), /needs 8 bytes, not 4/],
    [binaryA(8, 9), /1 bytes that belong to no input/],
    [infer('ids', { inputs: [input('ids', [1.5], 'INT64')] }), /not a value of INT64/],
    [infer('ids', { inputs: [input('ids', ['9223372036854775808'], 'INT64')] }), /not a value of INT64/],
    [infer('ids', { inputs: [input('ids', [4], 'INT64')] }), /index/i],
    [infer('text', { inputs: [input('x', [1], 'BYTES')] }), /not a value of BYTES/],
  ]) {
    expect(await answer).toMatchObject({ status: 400, error: expect.stringMatching(reason) });
  }
  expect((await infer('m', { inputs: [a, b] })).status).toBe(200);
});

test('strings that are cut short or are not UTF-8 are refused', async () => {
  const { url } = await start({ m: identity('string') });
  const send = (...bytes) =>
    inferBinary(url, { inputs: [inBinary('x', 'BYTES', [1, 1], bytes.length)] }, Buffer.of(...bytes));
  expect((await send(2, 0, 0, 0, 65)).error).toMatch(/ends within string 0/);
  expect((await send(0, 0)).error).toMatch(/ends within string 0/);
  expect((await send(1, 0, 0, 0, 255)).error).toMatch(/must be UTF-8/);
  expect((await send(0, 0, 0, 0, 65)).error).toMatch(/1 bytes after/);
});

test('only a name that is served finds a model, whatever files lie beside it', async () => {
  const { call, infer } = await start({ 'naïve "net"': arithmetic });
  expect((await infer(encodeURIComponent('naïve "net"'), { inputs: [a, b] })).model_name).toBe('naïve "net"');
  for (const name of ['0.onnx', '0', '..%2F0.onnx', 'constructor', '%00']) {
    expect(await infer(name, {})).toEqual({ status: 404, error: expect.stringMatching(/^There is no model/) });
  }
  expect((await call('/v2/models/na%C3%AFve%20%22net%22/versions/2')).error).toMatch(/no version "2". It has 1/);
  expect(await call('/v2/models/%zz')).toEqual({ status: 400, error: expect.any(String) });
  expect((await call('/v2/models/m/config')).error).toMatch(/no route .* only binary tensor data is supported/);
  expect((await call('/v2/models/m/infer')).error).toMatch(/no route for GET .* Use POST.$/);
  expect(await call('/debug/profile')).toEqual({ status: 404, error: expect.stringMatching(/no route/) });
});
