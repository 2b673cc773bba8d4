// Loads the service with texts that it has not seen, and prints how it bears up: node load.js URL [ROUNDS] [REQUESTS]
import { setTimeout } from 'node:timers/promises';

const CLIENTS = 16;
const [url = 'http://127.0.0.1:8080', rounds = 5, requests = 500] = process.argv.slice(2);

async function timed(route, options) {
  const start = performance.now();
  const response = await fetch(`${url}${route}`, options);
  const text = await response.text();
  if (!response.ok) throw new Error(`${route} gave ${response.status}: ${text}`);
  return { text, ms: performance.now() - start };
}

const percentile = (times, share) =>
  +times.toSorted((a, b) => a - b)[Math.floor(share * (times.length - 1))].toFixed(1);

async function runRound(round) {
  const [embeds, healths] = [[], []];
  let sent = 0;
  const client = async () => {
    while (sent < requests) {
      const body = `${process.pid} ${round} ${sent} ${'a word '.repeat(sent++ % 40)}`;
      embeds.push((await timed('/embed', { method: 'POST', body })).ms);
    }
  };
  const watcher = async () => {
    do healths.push((await timed('/health')).ms);
    while (await setTimeout(10, embeds.length < requests));
  };
  const start = performance.now();
  await Promise.all([watcher(), ...Array.from({ length: CLIENTS }, client)]);
  const seconds = (performance.now() - start) / 1000;

  const { text } = await timed('/metrics');
  const mebibytes = (name) =>
    +(
      text
        .split('\n')
        .find((line) => line.startsWith(name))
        .split(' ')
        .at(-1) /
      2 ** 20
    ).toFixed(1);
  return {
    'requests/s': Math.round(requests / seconds),
    '/embed p50, ms': percentile(embeds, 0.5),
    '/health p99, ms': percentile(healths, 0.99),
    'tensors, MiB': mebibytes('heddle_memory_bytes{device="host",stat="Reserved"'),
    'resident, MiB': mebibytes('process_resident_memory_bytes'),
  };
}

const rows = [];
while (rows.length < rounds) rows.push(await runRound(rows.length));
console.table(rows);
