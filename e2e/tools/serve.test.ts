// The server with programs that we did not write: Triton's client, and nginx in front of two replicas.
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { folderWith } from '../../apps/cli/test/support/heddle.js';
import { echo, port } from '../../apps/cli/test/support/models.js';
import { startServer } from '../../apps/cli/test/support/serve.js';
import { writeMnist } from '../test/support/pack-examples.js';
import { root } from '../test/support/pack-workspaces.js';
import { run } from '../test/support/pack.js';
import { freePort } from './support/free-port.js';

const NGINX = '/usr/sbin/nginx';
const lacks = (program) => !process.env.CI && spawnSync(program, ['-h']).error !== undefined;

test('tritonclient can use every type, in binary and in JSON', { timeout: 300_000 }, async ({ skip }) => {
  skip(lacks('micromamba'), 'Install micromamba to run this test.');
  const prefix = path.join(root, 'node_modules/.cache/tritonclient');
  if (!existsSync(path.join(prefix, 'bin/python'))) {
    const packages = ['--override-channels', '-c', 'conda-forge', 'tritonclient', 'geventhttpclient'];
    await run(root, 'micromamba', ['create', '-q', '-y', '-p', prefix, ...packages]);
  }
  const types = ['float32', 'float16', 'int64', 'bool', 'string'];
  const repository = folderWith({
    ...Object.fromEntries(types.map((type) => [`${type}/1/model.onnx`, echo({ x: port(['n'], type) })])),
    'batched/1/model.onnx': echo({ x: port(['n']) }),
    'batched/config.pbtxt': 'max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 600000000 }',
  });
  const { url } = await startServer([repository, '--max-body', '1']);
  const script = path.join(root, 'e2e/tools/serve/client.py');
  const { stdout } = await run(root, path.join(prefix, 'bin/python'), [script, new URL(url).host]);
  const twice = (value) => [value, value];
  expect(JSON.parse(stdout)).toEqual({
    batched: [[0], [1], [2], [3]],
    health: [true, true, true],
    absent: false,
    extensions: ['binary_tensor_data'],
    inputs: [{ name: 'x', datatype: 'INT64', shape: [-1] }],
    id: 'r1',
    float32: twice([0.5, -2]),
    float16: [0.5, -2],
    int64: [[String(2n ** 62n + 1n)], [-3]],
    bool: twice([true, false]),
    string: twice(['naïve', '']),
    compressed: twice([0.5, -2]),
    wrongType: ['400', 'The input "x": its datatype must be INT64, not "FP32".'],
    noModel: ['404', 'There is no model "absent".'],
    tooLarge: ['413', 'The body is past the limit of 1048576 bytes.'],
  });
});

/** The configuration that the docs give, with these ports, and with every file of nginx's in `folder`. */
function nginxConfig(folder, front, replicas) {
  const [, documented] = /```nginx\n(.*?)```/s.exec(readFileSync(path.join(root, 'docs/replicas.md'), 'utf8'));
  const ports = { 8000: front, 8001: new URL(replicas[0].url).port, 8002: new URL(replicas[1].url).port };
  const files = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path "${folder}";`);
  return `daemon off; master_process off; pid "${folder}/nginx.pid"; events {}
    http { access_log off; ${files.join(' ')} ${documented.replace(/\b800\d\b/g, (each) => ports[each])} }`;
}

test('of two replicas on one cache behind nginx, each stops in turn and no request is lost', async ({
  skip,
  onTestFinished,
}) => {
  skip(lacks(NGINX), 'Install nginx to run this test.');
  const folder = folderWith();
  writeMnist(folder);
  // A request waits in a batch for a while, so some are open when the signal comes.
  writeFileSync(path.join(folder, 'slow.onnx'), echo({ x: port(['n']) }));
  const args = ['mnist.onnx', 'slow.onnx', '--batch', 'slow=99', '--batch-delay', 'slow=50', '--cache', 'cache'];
  const replicas = await Promise.all([1, 2].map(() => startServer(args, folder)));
  const front = await freePort();
  const [config, log] = ['nginx.conf', 'error.log'].map((name) => path.join(folder, name));
  writeFileSync(config, nginxConfig(folder, front, replicas));
  const nginx = spawn(NGINX, ['-c', config, '-e', log], { stdio: 'inherit' });
  onTestFinished(() => void nginx.kill('SIGKILL'));
  const url = `http://127.0.0.1:${front}`;
  await expect
    .poll(() =>
      fetch(`${url}/health`).then(
        ({ ok }) => ok,
        () => false,
      ),
    )
    .toBe(true);

  async function infer(base, model, input) {
    const body = JSON.stringify({ inputs: [{ ...input, datatype: 'FP32' }] });
    const response = await fetch(`${base}/v2/models/${model}/infer`, { method: 'POST', body });
    expect(response.status).toBe(200);
    return (await response.json()).outputs[0].data;
  }
  const [{ name }] = (await (await fetch(`${url}/v2/models/mnist`)).json()).inputs;
  const digit = { name, shape: [1, 1, 28, 28], data: Array.from({ length: 784 }, (_, i) => (i % 7) / 7) };
  const [scores, again] = await Promise.all(replicas.map((replica) => infer(replica.url, 'mnist', digit)));
  expect(again).toEqual(scores);

  let answered = 0;
  let limit = Infinity;
  async function client() {
    while (answered < limit) {
      const id = answered;
      expect(await infer(url, 'mnist', digit)).toEqual(scores);
      expect(await infer(url, 'slow', { name: 'x', shape: [1], data: [id] })).toEqual([id]);
      answered++;
    }
  }
  async function stop({ url, kill, exited }) {
    const served = async () => /model="slow",status="200"\} \d\d/.test(await (await fetch(`${url}/metrics`)).text());
    await expect.poll(served).toBe(true);
    kill('SIGTERM');
    expect(await exited).toEqual([0, null]);
  }
  async function restart() {
    await stop(replicas[0]);
    await startServer([...args, '--port', new URL(replicas[0].url).port], folder);
    // A request that it refused while it loaded must first reach the other.
    const whenReady = answered;
    await expect.poll(() => answered).toBeGreaterThan(whenReady + 32);
    await stop(replicas[1]);
    limit = answered + 50;
  }
  await Promise.all([restart(), ...Array.from({ length: 16 }, client)]);

  // nginx would hide a dropped request by sending it again, so its log must show none.
  const errors = readFileSync(log, 'utf8');
  // The kernel resets a connection that is made in the instant in which the replica stops listening.
  expect(errors).toMatch(/Connection refused|Connection reset/);
  expect(errors).not.toMatch(/prematurely closed/);
  expect(readdirSync(path.join(folder, 'cache'), { recursive: true }).length).toBeGreaterThan(2);
});
