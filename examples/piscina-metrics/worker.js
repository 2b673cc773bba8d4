import { gzipSync } from 'node:zlib';
import { counter, histogram } from '@heddle/per-thread';

const sizes = histogram('compressed_bytes', [50, 100, 1000]);

export function compress(text) {
  counter('files_total', { kind: 'text' }).add();
  sizes.observe(gzipSync(text).length);
}

/** Never answers a message again. */
export function hang() {
  counter('files_total', { kind: 'corrupt' }).add();
  for (;;);
}
