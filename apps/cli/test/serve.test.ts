import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { createRequire } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { expectMistake, folderWith, heddle } from './support/heddle.js';
import { echo, port } from './support/models.js';
import { startServer } from './support/serve.js';

const net = echo({ x: port(['n']) });
const folder = folderWith({ 'net.onnx': net, 'lr=0.1/shelved/3/model.onnx': net });
const bodyOf = (data) => JSON.stringify({ inputs: [{ name: 'x', datatype: 'FP32', shape: [data.length], data }] });

async function infer(url, name, data) {
  const response = await fetch(`${url}/v2/models/${name}/infer`, { method: 'POST', body: bodyOf(data) });
  return (await response.json()).outputs?.[0].data ?? response.status;
}

test('serves named files, bare files and a repository on loopback, under its flags', async () => {
  const flags = ['--batch', 'pairs=2', '--batch-delay', 'pairs=3600000', '--max-elements', '3', '--max-body', '0.001'];
  const { url, models } = await startServer(['pairs=net.onnx', 'net.onnx', 'lr=0.1', ...flags], folder);
  expect([new URL(url).hostname, ...models]).toEqual(['127.0.0.1', 'pairs', 'net', 'shelved']);
  expect(await infer(url, 'shelved/versions/3', [1, 2, 3])).toEqual([1, 2, 3]);
  expect([await infer(url, 'net', [1, 2, 3, 4]), await infer(url, 'net', ['x'.repeat(1100)])]).toEqual([413, 413]);
  // Either one alone would wait for an hour.
  expect(await Promise.all([infer(url, 'pairs', [5]), infer(url, 'pairs', [6])])).toEqual([[5], [6]]);
});

test('--threads limits the whole server, and not only each run', async () => {
  const { url } = await startServer(['net.onnx', '--threads', '1'], folder);
  expect(await infer(url, 'net', Array(20_000).fill(0.25))).toHaveLength(20_000);
  expect(await (await fetch(`${url}/metrics`)).text()).toMatch(/^heddle_pool_workers\S* 1$/m);
});

test('SIGTERM answers the open request, and then ends the process', async () => {
  const { url, kill, exited } = await startServer(['net.onnx'], folder);
  const health = () =>
    fetch(`${url}/health`).then(
      (response) => response.json(),
      ({ cause }) => cause.code,
    );
  const open = request(`${url}/v2/models/net/infer`, { method: 'POST' });
  open.flushHeaders();
  await expect.poll(health).toMatchObject({ openRequests: 1 });
  kill('SIGTERM');
  await expect.poll(health).toBe('ECONNREFUSED');
  const [response] = await once(open.end(bodyOf([7])), 'response');
  expect(JSON.parse(Buffer.concat(await response.toArray())).outputs[0].data).toEqual([7]);
  expect(await exited).toEqual([0, null]);
});

test('during --drain-delay it serves but is not ready, and a second signal ends it at once', async () => {
  const { url, kill, exited } = await startServer(['net.onnx', '--drain-delay', '3600'], folder);
  kill('SIGTERM');
  await expect.poll(async () => (await fetch(`${url}/v2/health/ready`)).status).toBe(400);
  expect(await infer(url, 'net', [1])).toEqual([1]);
  kill('SIGINT');
  expect(await exited).toEqual([null, 'SIGINT']);
});

/** Runs `heddle serve` after a module that has the process send signals to itself at a known point. */
function serveAfter(source) {
  const bin = fileURLToPath(new URL('../bin/heddle.js', import.meta.url));
  const preload = `data:text/javascript,${encodeURIComponent(source)}`;
  const child = spawn(process.execPath, ['--import', preload, bin, 'serve', 'net.onnx', '--port', '0'], {
    cwd: folder,
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  return Promise.all([once(child, 'exit'), child.stdout.toArray().then(String)]);
}

test('a signal while the models load ends the process, which never says that it serves', async () => {
  const onnx = pathToFileURL(createRequire(import.meta.url).resolve('@heddle/onnx'));
  const ended = serveAfter(`import { InferenceSession } from '${onnx}';
    InferenceSession.create = () => new Promise(() => process.kill(process.pid, 'SIGTERM'));`);
  expect(await ended).toEqual([[0, null], '']);
});

test('a Ctrl-C that a launcher passes on a second time still drains', async () => {
  const ended = serveAfter(`const write = process.stdout.write.bind(process.stdout);
    const interrupt = () => process.kill(process.pid, 'SIGINT');
    process.stdout.write = (text) => (process.once('SIGINT', () => setImmediate(interrupt)), interrupt(), write(text));`);
  expect(await ended).toEqual([[0, null], expect.stringMatching(/^Serving net/)]);
});

test.for([
  ['a=none.onnx', /Cannot serve "a": .*none.onnx/],
  ['nowhere', /nowhere is not a folder/],
  ['net.onnx net=net.onnx', /given twice/],
  ['net.onnx --max-queue 10', /lower --max-body from 64 MiB/],
  ['net.onnx --max-body 4096', /--max-body must be under 2048 MiB/],
  ['net.onnx --batch other=2', /no model "other" to batch/],
  ['net.onnx --batch-delay net=2', /needs --batch/],
])('serve %s is one line of error', async ([args, message]) => {
  expectMistake(await heddle(`serve ${args} --port 0`, folder), message);
});
