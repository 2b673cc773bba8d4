import { optionChecker } from '@heddle/types';
import { defineDomain } from '../index.js';
import { bytesOf, handle, refuse, text, whole } from './error.js';
import { packArguments } from './kernel-arguments.js';
import { type HipOp, type Library, openLibrary } from './library.js';
import { allocatedBytes, copyArguments, describeCopy, DEVICE_TO_DEVICE, free, malloc } from './memory.js';
import type { Hip, HipOptions, LaunchOptions } from './types.js';

/** ACTIVITY_DOMAIN_HIP_API. */
const DOMAIN_ID = 3;
const INT_MAX = 2 ** 31 - 1;
const UINT_MAX = 2 ** 32 - 1;

const checkHipOptions = optionChecker<HipOptions>('loadHip()', { library: true, deviceStat: true });
const checkLaunchOptions = optionChecker<LaunchOptions>('moduleLaunchKernel()', {
  grid: true,
  block: true,
  args: true,
  sharedBytes: true,
  stream: true,
});

function defineHipDomain({ opIds }: Library): Hip['domain'] {
  const ops = [...opIds.keys()];
  const sized = ops.filter((op) => /^hip(Malloc|Free|Memcpy|Memset)/.test(op));
  const attributes: Partial<Record<HipOp, string[]>> = Object.fromEntries(sized.map((op) => [op, ['bytes']]));
  if (opIds.has('hipModuleLaunchKernel')) attributes.hipModuleLaunchKernel = ['blocks', 'threads', 'sharedBytes'];
  return defineDomain('hip', ops, { id: DOMAIN_ID, opIds: [...opIds.values()], attributes });
}

function dimensions(what: string, size: LaunchOptions['grid']): number[] {
  const sizes = [size].flat();
  if (sizes.length < 1 || sizes.length > 3) refuse(what, 'one to three sizes', size);
  return [...sizes, 1, 1].slice(0, 3).map((each) => whole(what, each, 1, UINT_MAX));
}

function volume(size: LaunchOptions['grid']): number {
  return [size].flat().reduce((product, each) => product * each, 1);
}

function launch(library: Library, kernel: bigint, options: LaunchOptions): void {
  if (typeof options !== 'object' || options === null) refuse('A launch', 'an object with a grid and a block', options);
  checkLaunchOptions(options);
  const { grid, block, args = [], sharedBytes = 0, stream = 0n } = options;
  library.call(
    'hipModuleLaunchKernel',
    handle('A kernel', kernel),
    ...dimensions("A launch's grid", grid),
    ...dimensions("A launch's block", block),
    whole("A launch's sharedBytes", sharedBytes, 0, UINT_MAX),
    handle('A stream', stream),
    null,
    packArguments(args, library.addressOf),
  );
}

function fillArguments(pointer: bigint, byte: number, bytes: number): unknown[] {
  return [handle('A device pointer', pointer), whole("A fill's byte", byte, 0, 255), whole("A fill's size", bytes)];
}

/**
 * Binds the installed HIP runtime, traced in domain 3. It needs the package koffi, and throws `UNAVAILABLE` if that or
 * HIP is missing. It has not been run on AMD hardware.
 *
 * @example
 * const hip = loadHip({ deviceStat });
 * hip.domain.setCallback('hipMalloc', (call) => console.log(call.phase, call.args));
 */
export function loadHip(options: HipOptions = {}): Hip {
  if (typeof options !== 'object' || options === null) refuse("loadHip's options", 'an object', options);
  checkHipOptions(options);
  const { library: file, deviceStat } = options;
  if (deviceStat !== undefined && typeof deviceStat !== 'function') {
    refuse('The deviceStat option', 'the function of that name from @heddle/mem-stats', deviceStat);
  }
  const library = openLibrary(file === undefined ? undefined : text('The library option', file));
  const { call } = library;
  const domain = defineHipDomain(library);
  const kernels = new Map<bigint, { module: bigint; name: string }>();
  /** HIP may read a code object as late as its first launch, so a copy lives as long as the module. */
  const images = new Map<bigint, Uint8Array>();

  // An id of our own making could be another op's in the next runtime, so an op without one is not traced.
  const traced: Hip['domain']['wrap'] = (op, body, describe) =>
    library.opIds.has(op as HipOp) ? domain.wrap(op, body, describe) : body;
  const getInt = (op: HipOp): (() => number) =>
    traced(op, () => {
      const out = new Int32Array(1);
      call(op, out);
      return out[0];
    });
  const create = (op: HipOp, ...args: unknown[]): bigint => {
    const out = new BigUint64Array(1);
    call(op, out, ...args);
    return out[0];
  };

  return {
    domain,
    runtimeGetVersion: getInt('hipRuntimeGetVersion'),
    driverGetVersion: getInt('hipDriverGetVersion'),
    getDeviceCount: getInt('hipGetDeviceCount'),
    getDevice: getInt('hipGetDevice'),
    setDevice: traced('hipSetDevice', (device: number) => call('hipSetDevice', whole('A device', device, 0, INT_MAX))),
    deviceGetName: traced('hipDeviceGetName', (device: number) => {
      const name = Buffer.alloc(257);
      call('hipDeviceGetName', name, name.length - 1, whole('A device', device, 0, INT_MAX));
      return name.toString('utf8', 0, name.indexOf(0));
    }),
    deviceSynchronize: traced('hipDeviceSynchronize', () => call('hipDeviceSynchronize')),
    memGetInfo: traced('hipMemGetInfo', () => {
      const out = new BigUint64Array(2);
      call('hipMemGetInfo', out, out.subarray(1));
      return { free: Number(out[0]), total: Number(out[1]) };
    }),

    malloc: traced(
      'hipMalloc',
      (bytes: number) => malloc(library, deviceStat, bytes),
      (bytes) => ({ attributes: [bytes] }),
    ),
    free: traced(
      'hipFree',
      (pointer: bigint) => free(library, pointer),
      (pointer) => ({ attributes: [allocatedBytes(pointer)] }),
    ),
    memcpy: traced<Hip['memcpy']>(
      'hipMemcpy',
      (to, from, bytes) => call('hipMemcpy', ...copyArguments(to, from, bytes)),
      describeCopy,
    ),
    memcpyWithStream: traced<Hip['memcpyWithStream']>(
      'hipMemcpyWithStream',
      (to, from, bytes, stream) =>
        call('hipMemcpyWithStream', ...copyArguments(to, from, bytes), handle('A stream', stream)),
      describeCopy,
    ),
    memcpyAsync: traced<Hip['memcpyAsync']>(
      'hipMemcpyAsync',
      (to, from, bytes, stream) => {
        const sides = [to, from].map((side) => handle('Memory for memcpyAsync (a view needs memcpyWithStream)', side));
        call('hipMemcpyAsync', ...sides, whole("A copy's size", bytes), DEVICE_TO_DEVICE, handle('A stream', stream));
      },
      describeCopy,
    ),
    memset: traced<Hip['memset']>(
      'hipMemset',
      (pointer, byte, bytes) => call('hipMemset', ...fillArguments(pointer, byte, bytes)),
      (...args) => ({ attributes: [args[2]] }),
    ),
    memsetAsync: traced<Hip['memsetAsync']>(
      'hipMemsetAsync',
      (pointer, byte, bytes, stream) =>
        call('hipMemsetAsync', ...fillArguments(pointer, byte, bytes), handle('A stream', stream)),
      (...args) => ({ attributes: [args[2]] }),
    ),

    streamCreate: traced('hipStreamCreate', () => create('hipStreamCreate')),
    streamDestroy: traced('hipStreamDestroy', (stream: bigint) => call('hipStreamDestroy', handle('A stream', stream))),
    streamSynchronize: traced('hipStreamSynchronize', (stream: bigint) =>
      call('hipStreamSynchronize', handle('A stream', stream)),
    ),
    streamFinished: traced('hipStreamSynchronize', async (stream: bigint) => {
      // The default stream is that of the calling thread's device, and the waiting thread has its own.
      if (stream === 0n) refuse('The stream for streamFinished', 'one from streamCreate()', stream);
      await library.callOffThread('hipStreamSynchronize', handle('A stream', stream));
    }),

    moduleLoad: traced(
      'hipModuleLoad',
      (path: string) => create('hipModuleLoad', text("A module's path", path)),
      (path) => ({ label: path }),
    ),
    moduleLoadData: traced('hipModuleLoadData', (image: ArrayBufferView) => {
      if (!ArrayBuffer.isView(image) || image.byteLength === 0) refuse("A module's image", 'a view of bytes', image);
      const copy = bytesOf(image).slice();
      const module = create('hipModuleLoadData', copy);
      images.set(module, copy);
      return module;
    }),
    moduleUnload: traced('hipModuleUnload', (module: bigint) => {
      call('hipModuleUnload', handle('A module', module));
      images.delete(module);
      for (const [kernel, known] of kernels) if (known.module === module) kernels.delete(kernel);
    }),
    moduleGetFunction: traced(
      'hipModuleGetFunction',
      (module: bigint, name: string) => {
        const kernel = create('hipModuleGetFunction', handle('A module', module), text("A kernel's name", name));
        kernels.set(kernel, { module, name });
        return kernel;
      },
      (...args) => ({ label: args[1] }),
    ),
    moduleLaunchKernel: traced<Hip['moduleLaunchKernel']>(
      'hipModuleLaunchKernel',
      (kernel, shape) => launch(library, kernel, shape),
      (kernel, { grid, block, sharedBytes = 0 }) => ({
        label: kernels.get(kernel)?.name,
        attributes: [volume(grid), volume(block), sharedBytes],
      }),
    ),
  };
}
