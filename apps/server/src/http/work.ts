// What all requests for work share: admission, reading the body, a trace and metrics.
import type { FastifyReply, FastifyRequest } from 'fastify';
import { requestSeconds, responses, serverDomain } from '../metrics.js';
import { type Admission, onEnd } from './admission.js';
import { readBody } from './body.js';

/** nginx's status for a request whose client closed the connection. */
const CLIENT_GONE = 499;

/** A client that reads nothing of its response for this long is dropped, so that it cannot keep its place. */
const STALLED_MS = 60_000;

export interface Work {
  /** The model's name or the endpoint's path. */
  readonly label: string;
  answer(body: Buffer, signal: AbortSignal): unknown;
}

async function perform(
  admission: Admission,
  request: FastifyRequest,
  reply: FastifyReply,
  work: Work,
): Promise<unknown> {
  const start = performance.now();
  const response = reply.raw;
  onEnd(request.raw, response, () => {
    const status = response.writableEnded ? response.statusCode : CLIENT_GONE;
    responses.labels(work.label, status).add();
    if (status === 200) requestSeconds.labels(work.label).observe((performance.now() - start) / 1000);
  });
  using ticket = admission.admit(request.raw, response);
  // Node.js has refused any expectation but 100-continue.
  if (request.headers.expect && request.raw.httpVersion === '1.1') response.writeContinue();
  try {
    return await work.answer(await readBody(request.raw, ticket), ticket.signal);
  } finally {
    response.setTimeout(STALLED_MS);
  }
}

/** Gives what the work answers, for Fastify to send. */
export const performWork = serverDomain.wrap('request', perform, (_admission, _request, _reply, { label }) => ({
  label,
}));
