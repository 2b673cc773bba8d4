import type { Domain } from '../index.js';
import type { KernelArgument } from './kernel-arguments.js';
import type { HipOp } from './library.js';

/** Settings of `loadHip()`. */
export interface HipOptions {
  /** The runtime's path or file name. By default it is sought under `ROCM_PATH`, by the system, and in /opt/rocm. */
  readonly library?: string;
  /** `deviceStat` from `@heddle/mem-stats`. Allocations then count in their device's `Allocated`. */
  readonly deviceStat?: (name: string, device: number) => { update(delta: number): void };
}

/** The shape of one kernel launch. */
export interface LaunchOptions {
  /** How many blocks, in one to three dimensions. */
  readonly grid: number | readonly number[];
  /** How many threads in a block, in one to three dimensions. */
  readonly block: number | readonly number[];
  /** They must match the kernel's parameters, which the binding cannot see. */
  readonly args?: readonly KernelArgument[];
  /** Dynamic shared memory for each block. */
  readonly sharedBytes?: number;
  /** The default stream, 0n, unless given. */
  readonly stream?: bigint;
}

/**
 * The HIP runtime. `malloc` is `hipMalloc`, and so on. Device pointers, streams, modules and kernels are bigints, and
 * a status other than success is thrown as a `HipError`.
 */
export interface Hip {
  /** The domain `hip`, number 3. It has each bound function that the runtime has an id for, under that id. */
  readonly domain: Domain<HipOp>;
  /** Major * 10,000,000 + minor * 100,000 + patch. */
  runtimeGetVersion(): number;
  /** The driver's version, in the same form. */
  driverGetVersion(): number;
  /** With no GPU, it throws status 100. */
  getDeviceCount(): number;
  /** This thread's current device. */
  getDevice(): number;
  /** Chooses the device for this thread's later calls. */
  setDevice(device: number): void;
  /** The device's product name. */
  deviceGetName(device: number): string;
  /** Blocks until the current device has done all its work. */
  deviceSynchronize(): void;
  /** The current device's memory, in bytes. */
  memGetInfo(): { free: number; total: number };
  /** Allocates on the current device. Zero bytes give 0n. */
  malloc(bytes: number): bigint;
  /** Frees what `malloc` gave to this thread, whichever device is current. 0n is allowed. */
  free(pointer: bigint): void;
  /** Copies and waits. A bigint is device memory, and a view is host memory. `bytes` defaults to the view's size. */
  memcpy(to: bigint | ArrayBufferView, from: bigint | ArrayBufferView, bytes?: number): void;
  /** Like `memcpy`, after the stream's earlier work. */
  memcpyWithStream(to: bigint | ArrayBufferView, from: bigint | ArrayBufferView, bytes: number, stream: bigint): void;
  /** Queues a copy within device memory. JavaScript's memory is refused, since it could be gone before the copy. */
  memcpyAsync(to: bigint, from: bigint, bytes: number, stream: bigint): void;
  /** Fills device memory with a byte. */
  memset(pointer: bigint, byte: number, bytes: number): void;
  /** Queues a `memset`. */
  memsetAsync(pointer: bigint, byte: number, bytes: number, stream: bigint): void;
  /** Makes a stream on the current device. */
  streamCreate(): bigint;
  /** Releases a stream. */
  streamDestroy(stream: bigint): void;
  /** Blocks until the stream has done its work. */
  streamSynchronize(stream: bigint): void;
  /** `hipStreamSynchronize` on another thread, which leaves the event loop free. Not for the default stream. */
  streamFinished(stream: bigint): Promise<void>;
  /** Loads a code object from a file. */
  moduleLoad(path: string): bigint;
  /** Loads a whole code object from memory. */
  moduleLoadData(image: ArrayBufferView): bigint;
  /** Releases a module, and its kernels with it. */
  moduleUnload(module: bigint): void;
  /** Finds a kernel by its symbol. */
  moduleGetFunction(module: bigint, name: string): bigint;
  /** Queues a kernel. The traced call is labelled with the kernel's name. */
  moduleLaunchKernel(kernel: bigint, launch: LaunchOptions): void;
}
