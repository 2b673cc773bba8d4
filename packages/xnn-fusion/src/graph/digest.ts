/** SHA-256, in base 64. Loading `node:crypto` takes milliseconds, and many graphs never need it. */
export const digest = (data: string | Uint8Array): string =>
  process.getBuiltinModule('node:crypto').createHash('sha256').update(data).digest('base64');
