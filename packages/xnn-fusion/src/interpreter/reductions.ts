// What each reduction means: the elementwise function that combines two elements, and the value that it starts from.
import type { DataType } from '@heddle/types';
import { familyOf, isBig, rangeOf } from '../graph/dtype.js';
import type { ReduceFn } from '../graph/ops.js';
import type { Scalar } from './scalar-fns.js';

export const reducers = { sum: 'add', product: 'mul', max: 'max', min: 'min' } as const;

/** The result of reducing no elements. */
export function identityOf(fn: ReduceFn, dtype: DataType): Scalar {
  const wrap = isBig(dtype) ? BigInt : Number;
  if (fn === 'sum' || fn === 'product') return wrap(fn === 'sum' ? 0 : 1);
  if (familyOf(dtype) === 'float') return fn === 'max' ? -Infinity : Infinity;
  return wrap(rangeOf(dtype)[fn === 'max' ? 0 : 1]);
}
