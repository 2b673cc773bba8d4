// The C interface of XNNPACK as of February 2022, which is Debian 12's libxnnpack0. Later versions changed it.
import koffi from 'koffi';

type Call = (...args: unknown[]) => void;

const times = (count: number, type: string): string[] => Array<string>(count).fill(type);
const POINTER = 'uintptr_t';
const CLAMP = ['float', 'float'];
/** Padding, size, stride, dilation and groups; channels and pixel strides; filter and bias. */
const FILTER = [...times(11, 'uint32_t'), ...times(4, 'size_t'), POINTER, POINTER, ...CLAMP];
/** Batch, height and width. */
const IMAGE = times(3, 'size_t');

/** What each operator's create function takes before its flags, and its setup function before the input. */
const signatures = {
  convolution2d_nhwc: { create: FILTER, setup: IMAGE },
  deconvolution2d_nhwc: { create: FILTER, setup: [...IMAGE, 'uint32_t', 'uint32_t'] },
  max_pooling2d_nhwc: { create: [...times(10, 'uint32_t'), ...times(3, 'size_t'), ...CLAMP], setup: IMAGE },
  average_pooling2d_nhwc: { create: [...times(8, 'uint32_t'), ...times(3, 'size_t'), ...CLAMP], setup: IMAGE },
  fully_connected_nc: { create: [...times(4, 'size_t'), POINTER, POINTER, ...CLAMP], setup: ['size_t'] },
  softmax_nc: { create: times(3, 'size_t'), setup: ['size_t'] },
};

export type OperatorName = keyof typeof signatures;

/** XNNPACK's functions. Pointers are numbers, and a status other than success is thrown. */
export interface Library {
  readonly operators: Record<OperatorName, { readonly create: Call; readonly setup: Call }>;
  readonly run: Call;
  readonly delete: Call;
  readonly createPool: (threads: number) => number | bigint;
  readonly destroyPool: Call;
}

function bind(): Library {
  const native = koffi.load('libXNNPACK.so.0');
  const pool = koffi.load('libpthreadpool.so.0');
  const checked = (name: string, parameters: string[]): Call => {
    const call = native.func(name, 'int', parameters);
    return (...args) => {
      const status: unknown = call(...args);
      if (status !== 0) throw new Error(`${name} gave status ${String(status)}.`);
    };
  };
  const operators = Object.entries(signatures).map(([name, { create, setup }]) => [
    name,
    {
      create: checked(`xnn_create_${name}_f32`, [...create, 'uint32_t', 'void *']),
      setup: checked(`xnn_setup_${name}_f32`, [POINTER, ...setup, POINTER, POINTER, POINTER]),
    },
  ]);
  // A call with the wrong arguments would corrupt memory, so a version with weight caches or reshaping is refused.
  for (const name of ['xnn_create_weights_cache', 'xnn_reshape_convolution2d_nhwc_f32']) {
    if (hasFunction(native, name)) throw new Error('it is newer than the version that is bound here');
  }
  checked('xnn_initialize', [POINTER])(0);
  return {
    operators: Object.fromEntries(operators) as Library['operators'],
    run: checked('xnn_run_operator', [POINTER, POINTER]),
    delete: checked('xnn_delete_operator', [POINTER]),
    createPool: pool.func('pthreadpool_create', POINTER, ['size_t']),
    destroyPool: pool.func('pthreadpool_destroy', 'void', [POINTER]),
  };
}

function hasFunction(native: ReturnType<typeof koffi.load>, name: string): boolean {
  try {
    native.func(name, 'void', []);
    return true;
  } catch {
    return false;
  }
}

let bound: Library | undefined;

export const library = (): Library => (bound ??= bind());

/** Why XNNPACK cannot be used here, if it cannot. */
export function whyUnavailable(): string | undefined {
  try {
    library();
    return undefined;
  } catch (error) {
    return `XNNPACK did not load (${(error as Error).message}). Install Debian 12's libxnnpack0.`;
  }
}

const ALIGNMENT = 64;

/** Zeroed floats that start on a cache line, with room after them for what XNNPACK's kernels read past the end. */
export function allocate(length: number): Float32Array {
  const buffer = new ArrayBuffer(4 * length + 2 * ALIGNMENT);
  return new Float32Array(buffer, Number(-koffi.address(buffer) & BigInt(ALIGNMENT - 1)), length);
}

export const addressOf = (floats: Float32Array): bigint => koffi.address(floats.buffer) + BigInt(floats.byteOffset);
