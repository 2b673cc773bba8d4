// Back-pressure. A request for work is admitted or refused by its headers, before any of its body is read.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { fail } from '../errors.js';
import { requestBodies } from '../metrics.js';
import type { Limits } from '../options.js';

/** Calls `listener` once, when the response has been sent or its client has gone. */
export function onEnd({ socket }: IncomingMessage, response: ServerResponse, listener: () => void): void {
  let hasEnded = false;
  const end = (): void => {
    socket.off('close', end);
    if (!hasEnded) listener();
    hasEnded = true;
  };
  // A pipelined response that waits behind another gets no event of its own when the connection breaks.
  socket.setMaxListeners(0).on('close', end);
  response.on('close', end);
}

/**
 * A request's place among the open ones. It is kept until the response has ended and the ticket has been disposed of,
 * since the work for a client that has gone takes memory until it stops.
 */
export interface Ticket extends Disposable {
  /** Aborts when the client goes away. */
  readonly signal: AbortSignal;
  /** Makes room for a body of this size, or throws. */
  reserve(bytes: number): void;
}

export class Admission {
  readonly #limits: Required<Limits>;
  #requests = 0;
  #bytes = 0;

  constructor(limits: Required<Limits>) {
    this.#limits = limits;
  }

  get openRequests(): number {
    return this.#requests;
  }

  admit(request: IncomingMessage, response: ServerResponse): Ticket {
    const { maxBodyBytes, maxRequests, maxQueueBytes } = this.#limits;
    const gone = new AbortController();
    let reserved = 0;
    const reserve = (bytes: number): void => {
      gone.signal.throwIfAborted();
      if (bytes <= reserved) return;
      if (bytes > maxBodyBytes) fail('RESOURCE_EXHAUSTED', `The body is past the limit of ${maxBodyBytes} bytes.`);
      if (this.#bytes - reserved + bytes > maxQueueBytes) {
        fail('UNAVAILABLE', `The bodies of open requests are at the limit of ${maxQueueBytes} bytes. Try again soon.`);
      }
      this.#addBytes(bytes - reserved);
      reserved = bytes;
    };

    if (this.#requests >= maxRequests) {
      fail('UNAVAILABLE', `${maxRequests} requests are open, which is the limit. Try again soon.`);
    }
    reserve(Number(request.headers['content-length'] ?? 0));
    this.#requests++;
    let holders = 2;
    const release = (): void => {
      if (--holders > 0) return;
      this.#requests--;
      this.#addBytes(-reserved);
    };
    onEnd(request, response, () => {
      release();
      if (!response.writableEnded) gone.abort();
    });
    return { signal: gone.signal, reserve, [Symbol.dispose]: release };
  }

  #addBytes(bytes: number): void {
    this.#bytes += bytes;
    requestBodies.update(bytes);
  }
}
