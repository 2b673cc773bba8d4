import { sha256 } from '@noble/hashes/sha2.js';

/** SHA-256, in base 64. The browser's own is asynchronous, and missing from pages that are served over plain HTTP. */
export const digest = (data: string | Uint8Array): string =>
  btoa(String.fromCharCode(...sha256(typeof data === 'string' ? new TextEncoder().encode(data) : data)));
