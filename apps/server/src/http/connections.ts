// Closes a draining server's connections: idle ones soon, and the rest at a deadline.
import type { Server } from 'node:http';
import type { Socket } from 'node:net';

const SWEEP_MS = 50;
/** A new connection's request may be on its way. One that stays silent for this long was opened as a spare. */
const SILENT_MS = 1000;

export class Connections {
  readonly #server: Server;
  readonly #openedAt = new Map<Socket, number>();

  constructor(server: Server) {
    this.#server = server;
    server.on('connection', (socket) => {
      this.#openedAt.set(socket, performance.now());
      socket.once('close', () => this.#openedAt.delete(socket));
    });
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
    this.#server.closeIdleConnections();
    // Node.js counts a connection that has never sent a request as busy.
    for (const [socket, openedAt] of this.#openedAt) {
      if (socket.bytesRead === 0 && performance.now() - openedAt > SILENT_MS) socket.destroy();
    }
  }
}
