// The messages between a browser's thread that owns a tensor heap and the Web Workers that run its programs.
import type { ErrorCode } from '@heddle/types';

/** The first message to a Worker. Worker 0 is the leader: it answers once when it has booted, and once for each run. */
export interface Setup {
  readonly thread: number;
  readonly memory: WebAssembly.Memory;
  readonly loop: SharedArrayBuffer;
  /** Its one word is set to stop the current run before its next step. */
  readonly stop: Int32Array;
}

/** Asks the leader to run a program's steps, starting with the one at `from`. */
export interface Request {
  readonly address: number;
  readonly frame: number;
  readonly threads: number;
  readonly from: number;
  /** How far the heap had grown when the run began. */
  readonly heapBytes: number;
}

/** What a run threw, if anything. */
export type Answer = { readonly code: ErrorCode; readonly message: string } | null;
