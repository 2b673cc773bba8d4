import type { Pool } from '@heddle/tasking';
import type { Constant, Tensor } from '../tensor.js';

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

/** A unit of work over slices of buffers. */
export interface Thunk {
  readonly info: ThunkInfo;
  bufferUses(): readonly BufferUse[];
  execute(params: ExecuteParams): Promise<void>;
  executeSync(params: ExecuteParams): void;
}

export function slicesOverlap(a: BufferSlice, b: BufferSlice): boolean {
  return a.index === b.index && Math.max(a.offset, b.offset) < Math.min(a.offset + a.size, b.offset + b.size);
}

export const showSlice = ({ index, offset, size }: BufferSlice): string =>
  `buffer ${index} [${offset}, ${offset + size})`;
