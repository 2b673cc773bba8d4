// Every failure is answered as the protocol asks: with a status, and a JSON object whose "error" says why.
import { type ErrorCode, HeddleError } from '@heddle/types';
import type { FastifyReply, FastifyRequest } from 'fastify';

const statuses: Partial<Record<ErrorCode, number>> = {
  INVALID_ARGUMENT: 400,
  OUT_OF_RANGE: 400,
  UNIMPLEMENTED: 400,
  NOT_FOUND: 404,
  RESOURCE_EXHAUSTED: 413,
  UNAVAILABLE: 503,
};

export function refuse(error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const { code, message, statusCode } = Object(error) as { code?: ErrorCode; message?: string; statusCode?: number };
  // Fastify's own refusals, such as that of a malformed URL, have a status already.
  const isFromFastify = typeof code === 'string' && code.startsWith('FST_');
  const status = (error instanceof HeddleError ? statuses[error.code] : isFromFastify ? statusCode : undefined) ?? 500;
  if (status === 503) reply.header('retry-after', 1);
  if (status === 500 && !request.socket.destroyed) console.error(`${request.method} ${request.url} failed:`, error);
  // An unforeseen error's message may name files of this machine.
  reply.code(status).send({ error: status === 500 ? 'The request failed. The log of the server says why.' : message });
}
