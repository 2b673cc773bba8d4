import type { Pool } from '@heddle/tasking';
import { HeddleError, optionChecker } from '@heddle/types';
import { invalid } from '../graph/shape.js';
import { Constant, Tensor } from '../tensors/tensor.js';

/** A range of bytes in one of an execution's buffers. */
export interface BufferSlice {
  /** The buffer's position in `buffers`. */
  readonly index: number;
  readonly offset: number;
  readonly size: number;
}

/** What a thunk does to a slice. */
export interface BufferUse {
  readonly slice: BufferSlice;
  readonly access: 'read' | 'write';
}

/** Where a thunk came from, for profiles and errors. */
export interface ThunkInfo {
  readonly opName: string;
  readonly moduleName?: string;
}

/** What one execution works on. */
export interface ExecuteParams {
  /** The memory that slices refer to. A buffer's own type and shape do not matter. */
  readonly buffers: readonly (Tensor | Constant)[];
  /** The default is the default pool. */
  readonly pool?: Pool;
  readonly signal?: AbortSignal;
}

export const checkParams = optionChecker<ExecuteParams>('An execution of a thunk', {
  buffers: true,
  pool: true,
  signal: true,
});

/** A unit of work over slices of buffers. */
export interface Thunk {
  readonly info: ThunkInfo;
  /** Every slice that it touches. It must not change. */
  bufferUses(): readonly BufferUse[];
  /** Settles once it no longer touches the buffers. */
  execute(params: ExecuteParams): Promise<void>;
  executeSync(params: ExecuteParams): void;
}

export function slicesOverlap(a: BufferSlice, b: BufferSlice): boolean {
  return a.index === b.index && Math.max(a.offset, b.offset) < Math.min(a.offset + a.size, b.offset + b.size);
}

export const showSlice = ({ index, offset, size }: BufferSlice): string =>
  `buffer ${index} [${offset}, ${offset + size})`;

/** Checks a slice, and gives a copy that cannot change. */
export function checkSlice(slice: BufferSlice, what: string): BufferSlice {
  const { index, offset, size } = slice ?? {};
  if ([index, offset, size].every((n) => Number.isSafeInteger(n) && n >= 0))
    return Object.freeze({ index, offset, size });
  return invalid(`${what} needs a slice of whole numbers { index, offset, size }, not ${JSON.stringify(slice)}.`);
}

/** The buffer that a use refers to, which must be able to take it. */
export function bufferOf(
  buffers: ExecuteParams['buffers'],
  { slice, access }: BufferUse,
  what: string,
): Tensor | Constant {
  const buffer = buffers?.[slice.index];
  if (!(buffer instanceof Tensor || buffer instanceof Constant))
    invalid(`${what} is in buffer ${slice.index}, which must be a tensor or constant made on this thread.`);
  if (access === 'write' && buffer instanceof Constant)
    invalid(`${what} is in a constant, which cannot be written to.`);
  if (slice.offset + slice.size <= buffer.byteLength) return buffer;
  throw new HeddleError(
    'OUT_OF_RANGE',
    `${what} is ${showSlice(slice)}, and that buffer has ${buffer.byteLength} bytes.`,
  );
}
