// What the server counts and traces. Labels hold only names that it was started with, so no client can add a series.
import { defineDomain } from '@heddle/hip-callbacks';
import { declareStat } from '@heddle/mem-stats';
import { counter, histogram } from '@heddle/per-thread';

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

export const serverDomain = defineDomain('server', ['request', 'run'], { attributes: { run: ['requests'] } });

/** The bytes that are set aside for the bodies of open requests. */
export const requestBodies = declareStat('RequestBodies');

export const responses = counter({
  name: 'heddle_server_requests_total',
  help: 'Requests for work that have ended. The status 499 means that the client went away.',
  labelNames: ['model', 'status'],
});
export const requestSeconds = histogram({
  name: 'heddle_server_request_seconds',
  help: 'The time from the start of a successful request to the end of its response',
  bounds: SECONDS,
  labelNames: ['model'],
});
export const queueSeconds = histogram({
  name: 'heddle_server_queue_seconds',
  help: 'The time that a request waited for its run',
  bounds: SECONDS,
  labelNames: ['model', 'version'],
});
export const runSeconds = histogram({
  name: 'heddle_server_run_seconds',
  help: 'The time of a run',
  bounds: SECONDS,
  labelNames: ['model', 'version'],
});
export const batchRequests = histogram({
  name: 'heddle_server_batch_requests',
  help: 'The requests that shared a run',
  bounds: [1, 2, 4, 8, 16, 32, 64],
  labelNames: ['model', 'version'],
});
