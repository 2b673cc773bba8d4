// OpenVINO through its C API, with fixed shapes, the latency hint and f32 precision. Like the other engines, a run
// copies its inputs in and its outputs out.
import { arrayOf, bytesOfArray, sizeOf, type TensorData } from '@heddle/types';
import koffi from 'koffi';
import type { Prepared } from '../harness/isolated.js';
import { type Facts, proveNativeLibrary, type Setup } from './engine.js';
import { findOpenVino } from './find-openvino.js';

const library = koffi.load(findOpenVino()?.library as string);
const memcpy = koffi.load(null).func('void memcpy(void *, void *, size_t)');
const lastError = library.func('const char *ov_get_last_err_msg()');
koffi.struct('Shape', { rank: 'int64_t', dims: 'void *' });
koffi.struct('PartialShape', { leastRank: 'int64_t', mostRank: 'int64_t', dims: 'void *' });

/** A function of the API, which throws unless its status is 0. */
function bind(signature: string): (...args: unknown[]) => void {
  const call = library.func(`int ov_${signature}`);
  return (...args) => {
    if (call(...args) !== 0) throw new Error(`OpenVINO: ${lastError()}`);
  };
}

/** The same for one whose last argument takes its result. */
function bindGetter<T>(signature: string): (...args: unknown[]) => T {
  const call = bind(signature);
  return (...args) => {
    const result = [null];
    call(...args, result);
    return result[0] as T;
  };
}

const createCore = bindGetter('core_create(_Out_ void **)');
const readModel = bindGetter('core_read_model(void *, const char *, const char *, _Out_ void **)');
const inputPort = bindGetter('model_const_input_by_index(void *, size_t, _Out_ void **)');
const reshape = bind('model_reshape_by_ports(void *, void **, PartialShape *, size_t)');
const setProperty = bind('core_set_property(void *, const char *, ...)');
const compileModel = bind('core_compile_model(void *, void *, const char *, size_t, _Out_ void **, ...)');
const countOutputs = bindGetter<number>('compiled_model_outputs_size(void *, _Out_ size_t *)');
const createRequest = bindGetter('compiled_model_create_infer_request(void *, _Out_ void **)');
const inputTensor = bindGetter('infer_request_get_input_tensor_by_index(void *, size_t, _Out_ void **)');
const outputTensor = bindGetter('infer_request_get_output_tensor_by_index(void *, size_t, _Out_ void **)');
const infer = bind('infer_request_infer(void *)');
const dataOf = bindGetter('tensor_data(void *, _Out_ void **)');
const shapeOf = bindGetter<{ rank: number; dims: unknown }>('tensor_get_shape(void *, _Out_ Shape *)');

function compile({ model: file, inputs, threads }: Setup): unknown {
  const core = createCore();
  const model = readModel(core, file, null);
  const ports = inputs.map((_, i) => inputPort(model, i));
  // A dimension is its least and its greatest size.
  const sizes = inputs.map(({ shape }) =>
    BigInt64Array.from(
      shape.flatMap((size) => [size, size]),
      BigInt,
    ),
  );
  const shapes = sizes.map((dims) => ({ leastRank: dims.length / 2, mostRank: dims.length / 2, dims }));
  reshape(model, ports, shapes, ports.length);
  const properties = { PERFORMANCE_HINT: 'LATENCY', INFERENCE_PRECISION_HINT: 'f32', INFERENCE_NUM_THREADS: threads };
  for (const [key, value] of Object.entries(properties)) setProperty(core, 'CPU', 'str', key, 'str', String(value));
  const compiled = [null];
  compileModel(core, model, 'CPU', 0, compiled);
  return compiled[0];
}

/** It reads every output as f32, so the check of results fails for any other. */
export async function prepare(setup: Setup): Promise<Prepared<Facts>> {
  const compiled = compile(setup);
  const request = createRequest(compiled);
  const places = setup.inputs.map((_, i) => dataOf(inputTensor(request, i)));
  const run = (): void => {
    setup.inputs.forEach(({ data }, i) => memcpy(places[i], bytesOfArray(data), data.byteLength));
    infer(request);
  };
  run();
  const results = Array.from({ length: countOutputs(compiled) }, (_, i) => {
    const tensor = outputTensor(request, i);
    const { rank, dims } = shapeOf(tensor);
    return { tensor, shape: rank > 0 ? Array.from(koffi.decode(dims, 'int64_t', rank) as bigint[], Number) : [] };
  });
  const work = (): TensorData[] => {
    run();
    return results.map(({ tensor, shape }) => {
      const data = new (arrayOf('f32'))(new ArrayBuffer(4 * sizeOf(shape)), 0, sizeOf(shape));
      memcpy(data, dataOf(tensor), data.byteLength);
      return { dtype: 'f32', shape, data };
    });
  };
  proveNativeLibrary('openvino');
  return { facts: { outputs: work() }, work };
}
