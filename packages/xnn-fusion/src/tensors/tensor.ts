import {
  bytesOf,
  bytesOfArray,
  copyInto,
  copyOfArray,
  type DataArray,
  type DataArrays,
  type DataType,
  HeddleError,
  type Shape,
  sizeOf,
  type TensorData,
  type TensorType,
} from '@heddle/types';
import { checkDataType } from '../graph/dtype.js';
import { type DefaultType, type HostData, toDataArray, toTensorData } from '../graph/host-data.js';
import { checkType, showType } from '../graph/shape.js';
import { Lease, type LeaseKind } from '../runtime/lease.js';
import { currentOwner, type Owner } from '../runtime/owner.js';
import { Storage } from '../runtime/storage.js';

/** Elements in this thread's tensor heap, which kernels read without a copy. */
abstract class HeapTensor<Type extends DataType> implements TensorType, Disposable {
  readonly dtype: Type;
  readonly shape: Shape;
  readonly #lease: Lease;

  /** @internal */
  constructor(storage: Storage, kind: LeaseKind, owner?: Owner) {
    this.dtype = storage.type.dtype as Type;
    this.shape = storage.type.shape;
    this.#lease = new Lease(this, storage, kind);
    owner?.adopt(this.#lease);
  }

  get byteLength(): number {
    return this.#lease.storage.bytes;
  }

  /** A copy of the elements, with an exact, unshared buffer of its own. */
  read(): DataArrays[Type] {
    const storage = this.storage();
    storage.checkIdle(0, storage.bytes, false, 'read');
    return copyOfArray(storage.data) as DataArrays[Type];
  }

  /** Frees the memory, once the executions that use it have finished. One that is never disposed is freed when it is collected. */
  dispose(): void {
    this.#lease.end();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  lease(): Lease {
    return this.#lease;
  }

  /** @internal */
  storage(): Storage {
    if (!this.#lease.isEnded) return this.#lease.storage;
    throw new HeddleError('FAILED_PRECONDITION', `The tensor ${showType(this)} has been disposed.`);
  }
}

/** A tensor that can be written to. */
export class Tensor<Type extends DataType = DataType> extends HeapTensor<Type> {
  /** Copies elements in, from the element at `offset` on. It is refused while an execution is using them. */
  write(elements: HostData, offset = 0): void {
    const storage = this.storage();
    const data = toDataArray(elements, this.dtype, 'write');
    if (!Number.isInteger(offset) || offset < 0 || offset + data.length > sizeOf(this.shape)) {
      throw new HeddleError(
        'OUT_OF_RANGE',
        `write: ${data.length} elements at ${offset} do not fit in ${showType(this)}.`,
      );
    }
    const begin = offset * bytesOf(this.dtype);
    storage.checkIdle(begin, begin + data.byteLength, true, 'write');
    copyInto(storage.data, data, offset);
  }

  /** The elements themselves. Nothing guards them from executions, and they dangle once the tensor is disposed or collected. */
  unsafeView(): DataArrays[Type] {
    this.lease().isReclaimable = false;
    return (this.storage().data as DataArray).subarray() as DataArrays[Type];
  }
}

/** A tensor that never changes, so that what is packed from it can be kept. */
export class Constant<Type extends DataType = DataType> extends HeapTensor<Type> {
  /** Sets it apart from a `Tensor` for the type checker. */
  declare readonly write?: never;
}

/** In a place that takes any tensor, such as the inputs of a run, the checker infers every type for `Type`. */
type OrDefault<Type extends DataType, Data> = DataType extends Type ? DefaultType<Data> : Type;

export function storeCopy({ dtype, shape, data }: TensorData, label: string): Storage {
  const storage = new Storage({ dtype, shape }, label);
  copyInto(storage.data, data);
  return storage;
}

function make(data: HostData, shape: Shape | undefined, dtype: DataType | undefined, what: string): Storage {
  const checked = toTensorData(data, shape, dtype, what);
  return storeCopy({ ...checked, shape: Object.freeze([...checked.shape]) }, what);
}

/** Copies elements into the tensor heap. The type defaults to the array's, or f32, and the shape to one axis. */
export function tensor<Data extends HostData, Type extends DataType = DefaultType<Data>>(
  data: Data,
  shape?: Shape,
): Tensor<OrDefault<Type, Data>>;
/** The same, with a named element type. */
export function tensor<Data extends HostData, Type extends DataType = DefaultType<Data>>(
  data: Data,
  shape?: Shape,
  dtype?: Type,
): Tensor<Type>;
export function tensor(data: HostData, shape?: Shape, dtype?: DataType): Tensor {
  return new Tensor(make(data, shape, dtype, 'tensor'), 'tensor', currentOwner());
}

/** Like `tensor`, for weights: a fused function packs a constant once, and keeps the packing until it is disposed. */
export function constant<Data extends HostData, Type extends DataType = DefaultType<Data>>(
  data: Data,
  shape?: Shape,
): Constant<OrDefault<Type, Data>>;
/** The same, with a named element type. */
export function constant<Data extends HostData, Type extends DataType = DefaultType<Data>>(
  data: Data,
  shape?: Shape,
  dtype?: Type,
): Constant<Type>;
export function constant(data: HostData, shape?: Shape, dtype?: DataType): Constant {
  return new Constant(make(data, shape, dtype, 'constant'), 'constant');
}

/** Like `constant`, for elements that come from a file: `fill` writes their bytes straight into the tensor heap. */
export async function loadConstant<Type extends DataType>(
  { dtype, shape }: { readonly dtype: Type; readonly shape: Shape },
  fill: (bytes: Uint8Array) => Promise<void> | void,
): Promise<Constant<Type>> {
  checkType({ dtype: checkDataType(dtype), shape }, 'loadConstant');
  const storage = new Storage({ dtype, shape: Object.freeze([...shape]) }, 'constant');
  try {
    await fill(bytesOfArray(storage.data));
    return new Constant(storage, 'constant');
  } catch (error) {
    storage.dispose();
    throw error;
  }
}
