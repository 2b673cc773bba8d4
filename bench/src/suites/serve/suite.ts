import { fork } from 'node:child_process';
import path from 'node:path';
import type { Engine } from '../../engines/engine.js';
import { checkResult } from '../../harness/check.js';
import { median } from '../../harness/statistics.js';
import type { Suite } from '../../harness/suite.js';
import { showMs, showRatio, startTable } from '../../harness/table.js';
import { testData } from '../../harness/test-data.js';
import type { Options } from '../../options.js';
import { CLIENTS, loadServer, type Turn } from './load.js';
import { firstOutput, requestsOf, type ServeCase, serveCases } from './requests.js';

/** A turn is this many times `--turn`, since it must be long beside a queue of requests. */
const TURN_SCALE = 10;
const CHECKED_REQUESTS = 4;

async function startReplica(engine: Engine, model: string) {
  const child = fork(new URL('./replica.js', import.meta.url), [engine, model], { execArgv: [] });
  const url = await new Promise<string>((resolve, reject) => {
    child.once('message', resolve).once('exit', () => reject(new Error(`The server on ${engine} did not start.`)));
  });
  const residentMiB = async (): Promise<number> => {
    const metrics = await (await fetch(`${url}/metrics`)).text();
    return Number(/^process_resident_memory_bytes (\d+)/m.exec(metrics)?.[1]) / 2 ** 20;
  };
  const turns: (Turn & { residentMiB: number })[] = [];
  const modelUrl = `${url}/v2/models/model`;
  return { modelUrl, inferUrl: `${modelUrl}/infer`, turns, residentMiB, [Symbol.dispose]: () => void child.kill() };
}

async function measure(served: ServeCase, data: string, { rounds, turnMs }: Options): Promise<string[]> {
  const model = path.join(data, served.model);
  using ours = await startReplica('heddle', model);
  using theirs = await startReplica('onnxruntime-node', model);
  const { inputs } = (await (await fetch(ours.modelUrl)).json()) as { inputs: { name: string }[] };
  const requests = requestsOf(
    served,
    inputs.map(({ name }) => name),
  );
  for (const request of requests.slice(0, CHECKED_REQUESTS)) {
    const expected = await firstOutput(theirs.inferUrl, request);
    checkResult('The result', await firstOutput(ours.inferUrl, request), expected, served.tolerance);
  }
  // Round 0 warms up, and is not counted.
  for (let round = 0; round <= rounds; round++) {
    for (const replica of round % 2 ? [theirs, ours] : [ours, theirs]) {
      const turn = await loadServer(replica.inferUrl, requests, TURN_SCALE * turnMs);
      if (round > 0) replica.turns.push({ ...turn, residentMiB: await replica.residentMiB() });
    }
  }
  const sides = [ours.turns, theirs.turns];
  const rates = sides.map((turns) => median(turns.map(({ requestsPerSecond }) => requestsPerSecond)));
  const health = sides.map((turns) => turns.flatMap(({ healthMs }) => healthMs).sort((a, b) => a - b));
  return [
    ...rates.map((rate) => rate.toFixed(0)),
    showRatio(rates[0] / rates[1]),
    ...health.map((times) => showMs(times[Math.ceil(0.99 * times.length) - 1])),
    ...sides.map((turns) =>
      [turns[0], turns[turns.length - 1]].map(({ residentMiB }) => residentMiB.toFixed(0)).join(' to '),
    ),
  ];
}

export const serving: Suite = {
  name: 'serve',
  description: `the server under ${CLIENTS} clients, beside the same server on onnxruntime-node`,
  cases: serveCases.map(({ name }) => name),
  async run(names, options) {
    const data = testData();
    if (!data) return true;
    console.log();
    const print = startTable(
      [
        'Model and encoding',
        'Requests/s',
        'onnxruntime-node',
        'Ratio',
        '/health p99, ms',
        'Its p99',
        'Resident MiB',
        'Its memory',
      ],
      Math.max(...names.map(({ length }) => length)),
    );
    for (const served of serveCases.filter(({ name }) => names.includes(name))) {
      print(served.name, ...(await measure(served, data, options)));
    }
    return true;
  },
};
