import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Tensor } from '@heddle/onnx';
import { serve } from '@heddle/server';
import { afterAll, onTestFinished } from 'vitest';
import { model, node, stored } from '../../../packages/onnx/test/support/writer.js';

export const scratch = mkdtempSync(path.join(tmpdir(), 'heddle-server-'));
afterAll(() => rmSync(scratch, { recursive: true }));

export function write(name, contents) {
  const file = path.join(scratch, name);
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(file, contents);
  return file;
}

const rows = (type = 'float32') => ({ type, dims: ['n', 'm'] });

export const identity = (type) =>
  model({ inputs: { x: rows(type) }, outputs: { y: rows(type) }, nodes: [node('Identity', ['x'], ['y'])] });

export const arithmetic = model({
  inputs: { a: rows(), b: rows() },
  outputs: { sum: rows(), product: rows() },
  nodes: [node('Add', ['a', 'b'], ['sum']), node('Mul', ['a', 'b'], ['product'])],
});

/** Ten times each id, from a table of four. */
export const lookUp = model({
  inputs: { ids: rows('int64') },
  outputs: { y: rows() },
  initializers: [stored('table', new Tensor('float32', [0, 10, 20, 30], [4]))],
  nodes: [node('Gather', ['table', 'ids'], ['y'])],
});

/** Starts a server for one test. `models` has each name's bytes. */
export async function start(models, { batching, ...options } = {}) {
  const sources = Object.entries(models).map(([name, bytes], i) => ({
    name,
    batching,
    path: write(`${i}.onnx`, bytes),
  }));
  const server = await serve({ models: sources, port: 0, drainTimeoutMs: 0, ...options });
  onTestFinished(() => server.close());
  return { ...server, ...clientOf(server.url) };
}

export function clientOf(url) {
  async function call(route, options) {
    const response = await fetch(`${url}${route}`, options);
    return { status: response.status, ...(await response.json()) };
  }
  const post = (route, body, options) => call(route, { method: 'POST', body, ...options });
  const infer = (name, fields, options) => post(`/v2/models/${name}/infer`, JSON.stringify(fields), options);
  async function metrics() {
    const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n').filter((line) => /^\w/.test(line));
    return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
  }
  /** A request whose body the test writes. */
  function begin(route, headers) {
    const pending = request(`${url}${route}`, { method: 'POST', headers });
    const answer = new Promise((resolve) => {
      pending.on('error', resolve).on('response', async (response) => {
        const fields = JSON.parse(Buffer.concat(await response.toArray()));
        resolve({ status: response.statusCode, headers: response.headers, ...fields });
      });
    });
    pending.flushHeaders();
    return Object.assign(pending, { answer });
  }
  return { call, post, infer, metrics, begin, openRequests: async () => (await call('/health')).openRequests };
}

export const input = (name, data, datatype = 'FP32', shape = [1, data.length]) => ({ name, datatype, shape, data });
