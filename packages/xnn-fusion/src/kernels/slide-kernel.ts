import { at, type KernelBuilder } from '../ir/kernel-builder.js';
import { seek } from '../ir/loops.js';
import { SLIDE_BYTES } from '../runtime/program.js';

export function emitSlideKernel(k: KernelBuilder): void {
  const { lanes } = k.machine;
  const [from, to] = [k.argument(0), k.argument(1)];
  seek(k, [from, to], [SLIDE_BYTES, SLIDE_BYTES], k.item());
  for (let offset = 0; offset < SLIDE_BYTES; offset += 4 * lanes) {
    k.store(at(to, offset), at(from, offset), { count: lanes, bytes: 4, stride: 4 });
  }
}
