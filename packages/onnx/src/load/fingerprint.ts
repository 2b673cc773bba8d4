// Tells whether an open file still holds what it held. Times alone cannot: `touch` changes them and not the contents,
// and a copy that preserves times does the opposite. No program can set the time of the last change of status (ctime),
// so that says when to look, and a checksum says whether the contents differ.
import { fstatSync, read, readSync } from 'node:fs';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';

/** Small enough to be summed while it is still in the CPU's cache. */
const CHUNK_BYTES = 2 ** 19;
/** The clock of file times ticks coarsely, so a second write this soon after the first may leave the time as it is. */
const CLOCK_TICK_MS = 20;

/**
 * The file's ctime. If that is so recent that another write could leave it unchanged, the result is NaN, which equals
 * no later ctime.
 */
export function reliableCtimeOf(descriptor: number): number {
  const { ctimeMs } = fstatSync(descriptor);
  return Math.abs(Date.now() - ctimeMs) < CLOCK_TICK_MS ? NaN : ctimeMs;
}

export class Fingerprint {
  readonly #descriptor: number;
  readonly #size: number;
  readonly checksum: number;
  /** The ctime at which the contents were last summed, and whether they were the same. */
  #latest: { readonly ctime: number; readonly matches: boolean };

  /** Reads the whole file once, without blocking the event loop, and shows each part to `visit`. */
  static async take(descriptor: number, size: number, visit?: (part: Uint8Array) => void): Promise<Fingerprint> {
    const ctime = reliableCtimeOf(descriptor);
    const buffers = [Buffer.allocUnsafe(CHUNK_BYTES), Buffer.allocUnsafe(CHUNK_BYTES)];
    const readAt = (offset: number) => promisify(read)(descriptor, buffers.reverse()[0], 0, CHUNK_BYTES, offset);
    let [checksum, offset] = [0, 0];
    for (let chunk = await readAt(0); chunk.bytesRead > 0;) {
      const next = readAt((offset += chunk.bytesRead));
      checksum = crc32(chunk.buffer.subarray(0, chunk.bytesRead), checksum);
      visit?.(chunk.buffer.subarray(0, chunk.bytesRead));
      chunk = await next;
    }
    return new Fingerprint(descriptor, size, checksum, ctime);
  }

  /** @param ctime The ctime at which the file had this checksum. */
  constructor(descriptor: number, size: number, checksum: number, ctime: number) {
    this.#descriptor = descriptor;
    this.#size = size;
    this.checksum = checksum;
    this.#latest = { ctime, matches: true };
  }

  /** Whether the file still has the same contents. It is read again only if its ctime has changed. */
  matches(): boolean {
    const { size, ctimeMs } = fstatSync(this.#descriptor);
    if (size !== this.#size) return false;
    if (ctimeMs !== this.#latest.ctime) {
      const ctime = reliableCtimeOf(this.#descriptor);
      this.#latest = { ctime, matches: this.#sum() === this.checksum };
    }
    return this.#latest.matches;
  }

  #sum(): number {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    let checksum = 0;
    for (let offset = 0, count; (count = readSync(this.#descriptor, buffer, 0, CHUNK_BYTES, offset)); offset += count) {
      checksum = crc32(buffer.subarray(0, count), checksum);
    }
    return checksum;
  }
}
