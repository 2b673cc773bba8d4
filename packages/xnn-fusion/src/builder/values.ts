import { copyOfArray, type DataType, type Shape, sizeOf, type TensorData, type TensorType } from '@heddle/types';
import { type Lender, LentConstant } from '../compile/lent-constant.js';
import type { Dim, Dims } from '../graph/dim.js';
import { checkDataType, isBig, isInteger } from '../graph/dtype.js';
import { type DefaultType, type HostData, toTensorData } from '../graph/host-data.js';
import { makeNode, setOrigin, type Value } from '../graph/node.js';
import type { FileRange } from '../graph/ops.js';
import * as primitive from '../graph/primitives.js';
import { pin } from '../graph/scope.js';
import { checkType, invalid } from '../graph/shape.js';
import { specialise } from '../graph/specialise.js';
import { foldConstant } from '../interpreter/evaluate.js';
import { fits, foldSizes } from '../interpreter/sizes.js';
import { localKey } from '../runtime/local-key.js';
import { StoredConstant } from '../runtime/storage.js';
import { Constant, Tensor } from '../tensors/tensor.js';
import { checkDims, checkSize, checkValue } from './operands.js';

/** Brings a `Constant` into the subgraph without a copy. What is packed from it is shared by all that use it. */
export function constant<Type extends DataType = DataType>(weights: Constant<Type>): Value<Type>;
/** A constant with a copy of `data`. The type defaults to the array's, or f32, and the shape to one axis. */
export function constant<Data extends HostData, Type extends DataType = DefaultType<Data>>(
  data: Data,
  shape?: Shape,
  dtype?: Type,
): Value<NoInfer<Type>>;
export function constant(data: Constant | HostData, shape?: Shape, dtype?: DataType): Value {
  if (data instanceof Constant)
    return makeNode(
      { kind: 'constant', source: new StoredConstant(data.storage(), 0, data) },
      [],
      data.dtype,
      data.shape,
    );
  if (data instanceof Tensor) invalid('constant: a tensor can change. Pass it to run(), or make it with constant().');
  const tensor = toTensorData(data, shape, dtype, 'constant');
  return primitive.literal({ dtype: tensor.dtype, shape: [...tensor.shape], data: copyOfArray(tensor.data) });
}

/**
 * A constant whose elements stay where they are, such as in a file, so that only their packed form takes memory. `read`
 * must fill its argument with the same bytes at every call. Keep the value, and use it in every call of the builder:
 * what is packed from it is then shared.
 *
 * @param file Where the bytes lie, if that is in an open file. A large table that needs no packing may then be mapped,
 * so that only the rows in use take memory. The file must not be changed in place while the function lives.
 */
export function deferred({ dtype, shape }: TensorType, read: (bytes: Uint8Array) => void, file?: FileRange): Value {
  if (typeof read !== 'function') invalid('deferred: pass a function that fills an array of bytes.');
  return makeNode({ kind: 'constant', source: { key: localKey(), read, file } }, [], checkDataType(dtype), shape);
}

/** Like `deferred`, for elements that are in the heap already and need not stay there beside their packed form. */
export function lent(weights: Constant, { onPacked, read, onChanged }: Lender): Value {
  if (!(weights instanceof Constant) || [onPacked, read, onChanged].some((each) => typeof each !== 'function')) {
    invalid('lent: pass a constant and { onPacked, read, onChanged }.');
  }
  const source = new LentConstant(weights.storage(), localKey(), { onPacked, read, onChanged });
  return makeNode({ kind: 'constant', source }, [], weights.dtype, weights.shape);
}

/**
 * Gives a constant that has just been made a name that other processes can know it by, for the cache on disk. Constants
 * with one `key` must have the same elements, so a digest of their file makes a good start for it. Returns `x`.
 */
export function identify<Type = never>(x: Value<Type>, key: string): Value<Type> {
  const { op } = checkValue(x, 'identify');
  if (op.kind !== 'constant' || typeof key !== 'string') invalid('identify: pass a constant and a string.');
  op.source.key = `=${key}`;
  return x;
}

/** A constant of rank 0. */
export const scalar = <Type extends DataType = 'f32'>(
  value: number | bigint | boolean,
  dtype: Type = 'f32' as Type,
): Value<NoInfer<Type>> => primitive.scalar(value, checkDataType(dtype));

/** A copy of the elements of `x` if it depends only on constants and sizes, and otherwise `undefined`. */
export function evaluate(x: Value): TensorData | undefined {
  if (!checkValue(x, 'evaluate').isKnown) return undefined;
  const [fixed] = x.isConstant ? [x] : specialise([x], pin);
  return { dtype: x.dtype, shape: fixed.shape, data: copyOfArray(foldConstant(fixed)) };
}

/**
 * The elements of a small tensor, if they are whole numbers that follow from constants and sizes by simple arithmetic.
 * Unlike `evaluate`, it leaves those sizes free to change.
 */
export const evaluateSizes = (x: Value): Dims | undefined => foldSizes(checkValue(x, 'evaluateSizes'));

/** A tensor that holds sizes, such as another value's `dims`. The shape defaults to one axis. */
export function sizes<Type extends DataType = 'i32'>(
  values: Dims,
  shape: Shape = [values?.length],
  dtype: Type = 'i32' as Type,
): Value<NoInfer<Type>> {
  checkType({ dtype: checkDataType(dtype), shape }, 'sizes');
  const list = checkDims(values, sizeOf(shape), -Infinity, 'sizes: the values');
  // As numbers, sizes that the type cannot hold are refused. As symbols they would wrap.
  const wraps = isInteger(dtype) && !isBig(dtype) && !list.every((x) => fits(x, dtype));
  return primitive.sizes(wraps ? list.map(pin) : list, [...shape], dtype);
}

/** The i32 positions from 0 up to `length`. */
export const iota = (length: Dim): Value<'i32'> =>
  makeNode({ kind: 'iota' }, [], 'i32', [checkSize(length, 'iota: the length')]);

/** Whether `x` depends only on constants, so that it is the same on every run. */
export const isConstant = (x: Value): boolean => checkValue(x, 'isConstant').isConstant;

/** Names `x`, and the unnamed values that led to it, in profiles and in `explain()`. Returns `x`. */
export function name<Type = never>(x: Value<Type>, text: string): Value<Type> {
  setOrigin(checkValue(x, 'name'), String(text));
  return x;
}
