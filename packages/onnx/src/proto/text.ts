/** Gives a function that decodes a range of these bytes as UTF-8. For short names, a `Buffer` does that fastest. */
export function textOf({ buffer, byteOffset, length }: Uint8Array): (start: number, end: number) => string {
  const text = Buffer.from(buffer, byteOffset, length);
  return (start, end) => text.toString('utf8', start, end);
}
