import type { IncomingMessage } from 'node:http';
import { addAbortSignal, type Readable } from 'node:stream';
import { createUnzip } from 'node:zlib';
import { HeddleError } from '@heddle/types';
import { invalid, quote } from '../errors.js';
import type { Ticket } from './admission.js';

function decompressed(request: IncomingMessage, signal: AbortSignal): Readable {
  const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
  if (encoding === 'identity') return request;
  if (encoding === 'gzip' || encoding === 'deflate') return addAbortSignal(signal, request.pipe(createUnzip()));
  invalid(`The Content-Encoding ${quote(encoding)} is not supported. Use gzip or deflate.`);
}

/** The header that says how much of a body is JSON. Binary data follows that. */
export const JSON_LENGTH_HEADER = 'inference-header-content-length';

/**
 * Reads a whole body, into memory of its own. Its bytes count against the limits as they arrive, since its headers need
 * not tell its size. Its binary data starts at a multiple of 8, so that tensors can be views of it.
 */
export async function readBody(request: IncomingMessage, ticket: Ticket): Promise<Buffer> {
  const padding = -Number(request.headers[JSON_LENGTH_HEADER]) & 7;
  const allocate = (bytes: number): Buffer => Buffer.alloc(padding + bytes).subarray(padding);
  let body = allocate(Number(request.headers['content-length'] ?? 0));
  let bytes = 0;
  const source = decompressed(request, ticket.signal);
  try {
    for await (const chunk of source.iterator({ destroyOnReturn: source !== request }) as AsyncIterable<Buffer>) {
      ticket.reserve(bytes + chunk.length);
      if (bytes + chunk.length > body.length) {
        const outgrown = body;
        body = allocate(2 * bytes + chunk.length);
        outgrown.copy(body, 0, 0, bytes);
      }
      bytes += chunk.copy(body, bytes);
    }
  } catch (error) {
    // The rest is thrown away as it comes. Closing the connection instead could lose the answer.
    request.unpipe().resume();
    if (error instanceof HeddleError) throw error;
    invalid(`The body cannot be read: ${(error as Error).message}.`);
  }
  return body.subarray(0, bytes);
}
