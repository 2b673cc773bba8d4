// An output that stays in the tensor heap until its elements are read. Fed back before that, as a decoder's cache is,
// it is never copied. From the first read on it is an ordinary tensor, whose array the caller may change.
import type { Resident } from '@heddle/xnn-fusion';
import { ownData, Tensor } from './tensor.js';

interface Holder {
  resident: Resident | undefined;
  data: unknown;
}

/**
 * The key of a function that returns a tensor's holder. State libraries wrap a tensor's objects in proxies, which would
 * break the private fields of `Resident`, but they leave functions alone.
 */
const HOLDER = Symbol('holder');
type Lazy = { readonly [HOLDER]: () => Holder };

/** Frees the tensor's copy in the heap, and makes `data` its elements. */
function materialize(holder: Holder, data: unknown): void {
  holder.resident?.dispose();
  holder.resident = undefined;
  holder.data = data;
}

/** Stands in for the field in which onnxruntime-common keeps the elements, so all its methods work unchanged. */
const cpuData: PropertyDescriptor = {
  enumerable: true,
  configurable: true,
  get(this: Lazy) {
    const holder = this[HOLDER]();
    if (holder.resident) materialize(holder, holder.resident.read());
    return holder.data;
  },
  set(this: Lazy, data: unknown) {
    materialize(this[HOLDER](), data);
  },
};

/** Makes a `Tensor` whose elements are read from `resident` on first use. It takes ownership of `resident`. */
export function lazyTensor(type: string, resident: Resident, size: number): Tensor {
  const holder: Holder = { resident, data: undefined };
  const tensor = Object.create(Tensor.prototype as object) as Record<string, unknown>;
  Object.defineProperty(tensor, 'cpuData', cpuData);
  tensor.dataLocation = 'cpu';
  tensor.type = type;
  tensor.dims = resident.shape.slice();
  tensor.size = size;
  Object.defineProperty(tensor, HOLDER, { value: () => holder });
  return Object.defineProperty(tensor, 'data', ownData) as unknown as Tensor;
}

/** The tensor in the heap behind a lazy tensor, or undefined if it is not lazy or has been read. */
export const residentOf = (tensor: Tensor): Resident | undefined => (tensor as Partial<Lazy>)[HOLDER]?.().resident;
