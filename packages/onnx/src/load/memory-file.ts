import { bytesOfArray } from '@heddle/types';
import type { DataFile } from './data-file.js';
import { digestOf } from './identity.js';

export function inMemory(data: ArrayBufferView | ArrayBufferLike): DataFile {
  const bytes = ArrayBuffer.isView(data) ? bytesOfArray(data) : new Uint8Array(data);
  return {
    size: bytes.length,
    read: (target, offset) => target.set(bytes.subarray(offset, offset + target.length)),
    identify: () => digestOf(bytes),
  };
}
