import { createRequire } from 'node:module';
import path from 'node:path';
import { HeddleError } from '@heddle/types';
import { HipError } from './error.js';

const POINTER = 'void *';
/** A device address or an opaque handle, which JavaScript never reads through. */
const HANDLE = 'uintptr_t';

/** The parameters of each bound function. All return a `hipError_t`. */
const SIGNATURES = {
  hipRuntimeGetVersion: [POINTER],
  hipDriverGetVersion: [POINTER],
  hipGetDeviceCount: [POINTER],
  hipGetDevice: [POINTER],
  hipSetDevice: ['int'],
  hipDeviceGetName: [POINTER, 'int', 'int'],
  hipDeviceSynchronize: [],
  hipMemGetInfo: [POINTER, POINTER],
  hipMalloc: [POINTER, 'size_t'],
  hipFree: [HANDLE],
  hipMemcpy: [POINTER, POINTER, 'size_t', 'int'],
  hipMemcpyWithStream: [POINTER, POINTER, 'size_t', 'int', HANDLE],
  hipMemcpyAsync: [HANDLE, HANDLE, 'size_t', 'int', HANDLE],
  hipMemset: [HANDLE, 'int', 'size_t'],
  hipMemsetAsync: [HANDLE, 'int', 'size_t', HANDLE],
  hipStreamCreate: [POINTER],
  hipStreamDestroy: [HANDLE],
  hipStreamSynchronize: [HANDLE],
  hipModuleLoad: [POINTER, 'str'],
  hipModuleLoadData: [POINTER, POINTER],
  hipModuleUnload: [HANDLE],
  hipModuleGetFunction: [POINTER, HANDLE, 'str'],
  hipModuleLaunchKernel: [HANDLE, ...Array<string>(7).fill('uint32_t'), HANDLE, POINTER, POINTER],
} satisfies Record<string, string[]>;

/** The runtime's name for a function that the binding calls. */
export type HipOp = keyof typeof SIGNATURES;
const OPS = Object.keys(SIGNATURES) as HipOp[];

/** Ids have gaps, and HIP does not export the last one. HIP 5.2's is 333. */
const ID_LIMIT = 2048;

type Koffi = typeof import('koffi');
type Native = ReturnType<Koffi['load']>;

/** The runtime's functions, untraced. */
export interface Library {
  /** Only for the ops that this version of the runtime numbers. */
  readonly opIds: ReadonlyMap<HipOp, number>;
  status(op: HipOp, ...args: unknown[]): number;
  /** Throws `HipError` unless the call succeeds. */
  call(op: HipOp, ...args: unknown[]): void;
  /** Like `call`, on a thread of libuv's pool. */
  callOffThread(op: HipOp, ...args: unknown[]): Promise<void>;
  addressOf(memory: Uint8Array): bigint;
}

function requireKoffi(): Koffi {
  try {
    return createRequire(import.meta.url)('koffi') as Koffi;
  } catch (cause) {
    const message = 'The HIP adapter needs the package koffi, which did not load. Run `npm install koffi`.';
    throw new HeddleError('UNAVAILABLE', message, { cause });
  }
}

function usualNames(): string[] {
  if (process.platform === 'win32') return ['amdhip64_7.dll', 'amdhip64_6.dll', 'amdhip64.dll'];
  const names = ['', '.7', '.6', '.5'].map((version) => `libamdhip64.so${version}`);
  const { ROCM_PATH } = process.env;
  const under = (root: string): string[] => names.map((name) => path.join(root, 'lib', name));
  return ROCM_PATH ? [...under(ROCM_PATH), ...names] : [...names, ...under('/opt/rocm')];
}

function loadFirst(koffi: Koffi, names: readonly string[]): { name: string; native: Native } {
  const failures: unknown[] = [];
  for (const name of names) {
    try {
      return { name, native: koffi.load(name) };
    } catch (error) {
      failures.push(error);
    }
  }
  throw new HeddleError(
    'UNAVAILABLE',
    `No HIP runtime is installed, or it did not load: tried ${names.join(', ')}. ` +
      'Install ROCm (on Debian, libamdhip64-5), or give its path as the `library` option.',
    { cause: new AggregateError(failures, 'Why each did not load') },
  );
}

export function openLibrary(file: string | undefined): Library {
  const koffi = requireKoffi();
  const { name, native } = loadFirst(koffi, file === undefined ? usualNames() : [file]);
  const bind = (symbol: string, result: string, parameters: string[]): ReturnType<Native['func']> => {
    try {
      return native.func(symbol, result, parameters);
    } catch (cause) {
      throw new HeddleError('UNAVAILABLE', `${name} has no ${symbol}. Use AMD's HIP runtime, 5.2 or later.`, { cause });
    }
  };
  const apiName = bind('hipApiName', 'str', ['uint32_t']);
  const errorName = bind('hipGetErrorName', 'str', ['int']);
  const functions = Object.fromEntries(OPS.map((op) => [op, bind(op, 'int', SIGNATURES[op])]));
  const names = Array.from({ length: ID_LIMIT }, (_, id): unknown => apiName(id));
  const check = (op: HipOp, status: number): void => {
    if (status !== 0) throw new HipError(op, status, errorName(status) as string);
  };
  return {
    opIds: new Map(OPS.filter((op) => names.includes(op)).map((op) => [op, names.indexOf(op)])),
    status: (op, ...args) => functions[op](...args) as number,
    call: (op, ...args) => check(op, functions[op](...args) as number),
    async callOffThread(op, ...args) {
      const status = await new Promise<number>((resolve, reject) => {
        functions[op].async(...args, (error: unknown, result: number) => (error ? reject(error) : resolve(result)));
      });
      check(op, status);
    },
    addressOf: (memory) => koffi.address(memory),
  };
}
