// Loads a server from this process. It uses node:http and reads no answer, to leave the cores to the server.
import { Agent, request } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import type { Request } from './requests.js';

export const CLIENTS = 16;
const HEALTH_INTERVAL_MS = 10;

export interface Turn {
  readonly requestsPerSecond: number;
  /** How long each health check took. */
  readonly healthMs: readonly number[];
}

const send = (url: string, agent: Agent, { body, headers }: Partial<Request> = {}): Promise<void> =>
  new Promise((resolve, reject) => {
    request(url, { agent, headers, method: body ? 'POST' : 'GET' }, (response) => {
      if (response.statusCode !== 200) reject(new Error(`${url} answered ${response.statusCode}.`));
      response.resume().on('end', resolve);
    })
      .on('error', reject)
      .end(body);
  });

/** Each client sends its next request when it has its answer. They go through all requests, until `leastMs` is over. */
export async function loadServer(url: string, requests: readonly Request[], leastMs: number): Promise<Turn> {
  const agent = new Agent({ keepAlive: true });
  const health = new URL('/health', url).href;
  await send(health, agent);
  const start = performance.now();
  let sent = 0;
  let total = Infinity;
  async function client(): Promise<void> {
    while (sent < total) {
      const next = requests[sent++ % requests.length];
      if (sent % requests.length === 0 && performance.now() - start > leastMs) total = sent;
      await send(url, agent, next);
    }
  }
  const healthMs: number[] = [];
  let isLoaded = true;
  async function watch(): Promise<void> {
    while (isLoaded) {
      const asked = performance.now();
      await send(health, agent);
      healthMs.push(performance.now() - asked);
      await setTimeout(HEALTH_INTERVAL_MS);
    }
  }
  const clients = Promise.all(Array.from({ length: CLIENTS }, client)).finally(() => (isLoaded = false));
  try {
    const [end] = await Promise.all([clients.then(() => performance.now()), watch()]);
    return { requestsPerSecond: (1000 * sent) / (end - start), healthMs };
  } finally {
    agent.destroy();
  }
}
