// What a fusion thunk is made from, and the checks of it.
import { byteLengthOf, bytesOf, type DataType, optionChecker, type Shape, type TensorType } from '@heddle/types';
import type { Built } from '../fuse/fuse-types.js';
import { FUSION_OPTIONS, type FusionOptions } from '../fuse/fusion-options.js';
import type { Subgraph } from '../fuse/fusion.js';
import { checkDataType } from '../graph/dtype.js';
import type { Value } from '../graph/node.js';
import { checkType, invalid, showType } from '../graph/shape.js';
import { type BufferSlice, checkSlice, type ThunkInfo } from './thunk.js';

/** An argument or a result: a dense tensor that fills a slice. */
export interface ThunkOperand {
  readonly slice: BufferSlice;
  readonly shape: Shape;
  /** The default is f32. */
  readonly dtype?: DataType;
}

/** What a `FusionThunk` is made from. */
export interface FusionThunkSpec {
  readonly info: ThunkInfo;
  readonly options?: FusionOptions;
  readonly arguments: readonly ThunkOperand[];
  readonly results: readonly ThunkOperand[];
  /** The positions of the arguments to compile in and pack once. Their buffers must be constants. */
  readonly captured?: readonly number[];
  /** Makes the results from one value for each argument. `g.evaluate()` gives the elements of a captured one. */
  readonly build: (g: Subgraph, ...args: Value[]) => Built;
}

/** What a `FusionThunk` is made from when its builder wants to see the results, as XLA's does. */
export interface FusionThunkSpecWithResults extends Omit<FusionThunkSpec, 'build'> {
  /** Takes the place of `build`. It gets the arguments' values in an array, and the slice, shape and type of each result. */
  readonly buildResults: (g: Subgraph, args: Value[], results: readonly Required<ThunkOperand>[]) => Built;
}

export type CheckedOperand = ThunkOperand & TensorType;

export const checkSpec = optionChecker<FusionThunkSpec & FusionThunkSpecWithResults>('FusionThunk', {
  info: true,
  options: true,
  arguments: true,
  results: true,
  captured: true,
  build: true,
  buildResults: true,
});
export const checkOptions = optionChecker<FusionOptions>('A thunk', FUSION_OPTIONS);
const checkOperand = optionChecker<ThunkOperand>("A thunk's operand", { slice: true, shape: true, dtype: true });

export function checkOperands(operands: readonly ThunkOperand[], role: string): CheckedOperand[] {
  if (!Array.isArray(operands)) invalid(`A thunk's ${role}s must be an array.`);
  return operands.map((operand: ThunkOperand, i) => {
    const what = `The thunk's ${role} ${i}`;
    if (typeof operand !== 'object' || operand === null) invalid(`${what} must be { slice, shape }.`);
    checkOperand(operand);
    const { shape, dtype = 'f32' } = operand;
    const type = { dtype: checkDataType(dtype), shape };
    checkType(type, what);
    const slice = checkSlice(operand.slice, what);
    const { offset, size } = slice;
    if (size !== byteLengthOf(type))
      invalid(`${what} is ${showType(type)}, which takes ${byteLengthOf(type)} bytes, and its slice has ${size}.`);
    if (offset % bytesOf(dtype) !== 0)
      invalid(`${what} starts at byte ${offset}, which is not a multiple of the size of ${dtype}.`);
    return Object.freeze({ dtype, shape: Object.freeze([...shape]), slice });
  });
}
