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

/** Reads a whole body. Its bytes count against the limits as they arrive, since its headers need not tell its size. */
export async function readBody(request: IncomingMessage, ticket: Ticket): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  const source = decompressed(request, ticket.signal);
  try {
    for await (const chunk of source.iterator({ destroyOnReturn: source !== request }) as AsyncIterable<Buffer>) {
      ticket.reserve((bytes += chunk.length));
      chunks.push(chunk);
    }
  } catch (error) {
    // The rest is thrown away as it comes. Closing the connection instead could lose the answer.
    request.unpipe().resume();
    if (error instanceof HeddleError) throw error;
    invalid(`The body cannot be read: ${(error as Error).message}.`);
  }
  return Buffer.concat(chunks, bytes);
}
