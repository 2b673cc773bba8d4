import { arrayOf, HeddleError, sizeOf } from '@heddle/types';
import type { Tensor } from 'onnxruntime-common';
import { STRING_CODE, typeNameOf } from '../element-types.js';
import { invalid, showList, unimplemented, within } from '../errors.js';
import { decodeElements, decodeTensor, type TensorProto, typeOfTensor } from '../proto/tensor.js';
import { Tensor as CopyableTensor } from '../session/tensor.js';

function parseTensor(bytes: Uint8Array): TensorProto {
  try {
    const proto = decodeTensor(bytes);
    if (proto.dataType !== 0) return proto;
  } catch {
    // The wire reader's own words would mean nothing to the caller.
  }
  return invalid('it is not an ONNX TensorProto, or it is truncated.');
}

function toTensor(proto: TensorProto): Tensor {
  if (proto.external) unimplemented('its elements are in another file. Save it with them inside.');
  try {
    if (proto.dataType === STRING_CODE) {
      const { strings = [], dims } = proto;
      return strings.length === sizeOf(dims)
        ? new CopyableTensor('string', strings, dims)
        : invalid('it has too few or too many strings.');
    }
    const { dtype, shape } = typeOfTensor(proto);
    if (dtype === 'bf16') unimplemented('a Tensor cannot hold bfloat16. Save it as float32.');
    const [name, array] = [typeNameOf(proto.dataType), arrayOf(dtype)];
    const data = new array(sizeOf(shape));
    decodeElements(proto, data);
    return new CopyableTensor(name as 'float32', data as Float32Array, proto.dims);
  } catch (error) {
    // The decoder's message speaks of a damaged model, and this is a lone tensor.
    if (error instanceof HeddleError && error.code === 'INVALID_ARGUMENT')
      invalid(`its data does not fit its shape ${showList(proto.dims)}. Save it again.`);
    throw error;
  }
}

/** Decodes a serialised `TensorProto`, such as an `input_0.pb` of ONNX's test data. Its name may be empty. */
export function readTensor(bytes: Uint8Array): { name: string; tensor: Tensor } {
  try {
    const proto = parseTensor(bytes);
    return { name: proto.name, tensor: toTensor(proto) };
  } catch (error) {
    throw within('Cannot read the tensor', error);
  }
}
