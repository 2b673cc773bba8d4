/** A growing array of bytes. */
export class ByteWriter {
  #bytes = new Uint8Array(1024);
  length = 0;

  byte(value: number): void {
    if (this.length === this.#bytes.length) {
      const grown = new Uint8Array(this.length * 4);
      grown.set(this.#bytes);
      this.#bytes = grown;
    }
    this.#bytes[this.length++] = value;
  }

  bytes(values: ArrayLike<number>): void {
    for (let i = 0; i < values.length; i++) this.byte(values[i]);
  }

  int32(value: number): void {
    for (let shift = 0; shift < 32; shift += 8) this.byte(value >> shift);
  }

  /** Overwrites four bytes that were written before. */
  patch32(position: number, value: number): void {
    for (let i = 0; i < 4; i++) this.#bytes[position + i] = value >> (8 * i);
  }

  finish(): Uint8Array {
    return this.#bytes.slice(0, this.length);
  }
}
