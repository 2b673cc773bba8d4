// Closes a draining server's connections: idle ones soon, and the rest at a deadline.
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { onEnd } from './admission.js';

const SWEEP_MS = 50;
/** A client that used its connection more recently than this may have its next request on the way. */
const QUIET_MS = 500;
/** The most connections that wait to be accepted, by Node.js's default. */
const BACKLOG = 511;

interface Activity {
  /** The responses whose last byte has not been sent. */
  responses: number;
  bytesRead: number;
  lastAt: number;
}

export class Connections {
  readonly #server: Server;
  readonly #open = new Map<Socket, Activity>();
  #accepted = 0;

  constructor(server: Server) {
    this.#server = server;
    // Closing the server calls this. Node.js's own cuts off a response that is still being sent, and resets a client
    // that is between two requests.
    server.closeIdleConnections = () => this.#closeIdle();
    server.on('connection', (socket) => {
      this.#accepted++;
      this.#open.set(socket, { responses: 0, bytesRead: 0, lastAt: performance.now() });
      socket.once('close', () => this.#open.delete(socket));
    });
    server.prependListener('request', (request, response) => {
      const activity = this.#open.get(request.socket);
      if (!activity) return;
      activity.responses++;
      onEnd(request, response, () => {
        activity.responses--;
        activity.bytesRead = request.socket.bytesRead;
        activity.lastAt = performance.now();
      });
    });
  }

  /** Node.js accepts one connection in each turn of its loop, and those that still wait when it stops listening are reset. */
  async acceptWaiting(): Promise<void> {
    for (let turn = 0; turn <= BACKLOG; turn++) {
      const before = this.#accepted;
      await nextTurn();
      if (this.#accepted === before) return;
    }
  }

  /** Keeps closing connections until `closed` resolves, which it does once the server has none. */
  async drain(closed: Promise<unknown>, timeoutMs: number): Promise<void> {
    const deadline = setTimeout(() => this.#server.closeAllConnections(), timeoutMs);
    const sweep = setInterval(() => this.#closeIdle(), SWEEP_MS);
    await closed.finally(() => {
      clearTimeout(deadline);
      clearInterval(sweep);
    });
  }

  #closeIdle(): void {
    // Timers run before sockets are read, so after a busy spell a request could lie unread on a quiet connection.
    setImmediate(() => {
      const now = performance.now();
      for (const [socket, activity] of this.#open) {
        if (socket.bytesRead > activity.bytesRead)
          Object.assign(activity, { bytesRead: socket.bytesRead, lastAt: now });
        else if (activity.responses === 0 && now - activity.lastAt > QUIET_MS) socket.destroy();
      }
    });
  }
}
