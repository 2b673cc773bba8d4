// The types of a fused function's inputs and results, and how an element type gets from one to the other.
import type { DataArray, DataArrays, DataType, Shape } from '@heddle/types';
import type { ProductType, TypeOfInput } from '../builder/element-types.js';
import type { DefaultType, Elements, HostData } from '../graph/host-data.js';
import type { Value } from '../graph/node.js';
import type { Constant, Tensor } from '../tensors/tensor.js';

/** Elements in ordinary memory. They are copied when the run is asked for. */
export interface HostInput {
  readonly data: Elements;
  readonly shape: Shape;
  readonly dtype?: DataType;
}

/** An input of a fused function. A `Constant` is compiled in, and packed once. */
export type Input = Tensor | Constant | HostInput;

/** An `Input`, or a short form of one: a typed array has one axis, and a number (f32), bigint (i64) or boolean has none. */
export type RunInput =
  | Input
  | Exclude<HostData, readonly unknown[]>
  | { readonly data: HostData; readonly shape: Shape; readonly dtype?: DataType };

/** An input's type and shape without its elements. */
export interface InputType {
  readonly shape: Shape;
  readonly dtype?: DataType;
}

/** What a builder returns: one value, or an array of them. */
export type Built = Value | readonly Value[];

/** What a builder takes after `g`: a value for each input, or one object of values by name. */
export type BuilderParameters = readonly Value[] | readonly [object];

/** The type of a builder's parameter when the inputs come in an object, such as `NamedValues<'x' | 'w'>`. */
export type NamedValues<Name extends string> = { readonly [Key in Name]: Value<TypeOfInput<Key>> };

type ValueAt<Position extends number> = Value<TypeOfInput<Position>>;

/** The types of parameters that have no annotation. Past the eighth, a value has the type of some input. */
export type PositionalValues = [
  ValueAt<0>,
  ValueAt<1>,
  ValueAt<2>,
  ValueAt<3>,
  ValueAt<4>,
  ValueAt<5>,
  ValueAt<6>,
  ValueAt<7>,
  ...ValueAt<number>[],
];

/** One input for each value that a builder takes. */
export type Inputs<Parameters extends BuilderParameters> = { readonly [Index in keyof Parameters]: Input };

/** One `Each` for each value that a builder takes, in an array or by name. */
export type OneForEach<Parameters extends BuilderParameters, Each> = number extends Parameters['length']
  ? readonly Each[]
  : Parameters extends readonly (Value | undefined)[]
    ? { readonly [Index in keyof Parameters]: Each }
    : { readonly [Name in keyof Parameters[0]]: Each };

/**
 * `Data`, or its union with `Wanted` where the code around a call wants another typed array. The union can be cast to
 * `Wanted`, which corrects a wrong hint, but it cannot be assigned to it.
 */
type Castable<Data, Wanted> = Data | Extract<Wanted, DataArray>;

/**
 * A tensor that a run gave, whose `read()` has the array of its element type. Any tensor is assignable to it, so a variable
 * or a list that starts with one may hold others later. `Declared` is the type of the variable that it is assigned to.
 */
export interface Result<
  Type extends DataType = DataType,
  Declared extends DataType = DataType,
> extends Tensor<Declared> {
  // The checker ignores the type parameters of overloads when it compares two types, which is what allows any tensor.
  /** A copy of the elements, with an exact, unshared buffer of its own. */
  read<Wanted = unknown>(): Castable<DataArrays[Type], Wanted>;
  /** The same, for a tensor of any type. */
  read(): DataArrays[Declared];
  /** The elements themselves. Nothing guards them from executions, and they dangle once the tensor is disposed or collected. */
  unsafeView<Wanted = unknown>(): Castable<DataArrays[Type], Wanted>;
  /** The same, for a tensor of any type. */
  unsafeView(): DataArrays[Declared];
}

/** The element type of an input. */
type TypeOf<Given> = Given extends { readonly dtype: infer Type extends DataType }
  ? Type & (Given extends Result<infer Carried> ? Carried : DataType)
  : Given extends DataArray | Uint8ClampedArray | number | bigint | boolean
    ? DefaultType<Given>
    : Given extends { readonly data: infer Data }
      ? DefaultType<Data> | (Given[keyof Given & 'dtype'] & DataType)
      : DataType;

/** The element type that a value's hint stands for in a run on these inputs. */
type Resolve<Hint, Given> = Hint extends DataType
  ? Hint
  : Hint extends TypeOfInput<infer Key extends keyof Given, infer IsProduct>
    ? IsProduct extends true
      ? ProductType<TypeOf<Given[Key]>>
      : TypeOf<Given[Key]>
    : DataType;

type OrAny<Type> = [Type] extends [never] ? DataType : Type & DataType;

type TypeOfResult<Returned, Given> = OrAny<Returned extends Value<infer Hint> ? Resolve<Hint, Given> : never>;

/** One tensor for each value that a builder returns. */
export type Results<Values extends Built> = Values extends Value
  ? Tensor
  : { -readonly [Index in keyof Values]: Tensor };

/** `Results`, with the element types that follow from the builder and these inputs. */
export type ResultsFor<Values extends Built, Given, Declared extends DataType = DataType> = Values extends Value
  ? TypeOfResult<Values, Given> extends Declared
    ? Result<TypeOfResult<Values, Given>, Declared>
    : Result<TypeOfResult<Values, Given>>
  : { -readonly [Index in keyof Values]: Result<TypeOfResult<Values[Index], Given>> };

/** Options of `runSync`. */
export interface RunSyncOptions {
  /**
   * Tensors to write the results into, in place of new ones: one for each result, of its type and shape. One may also be
   * an input. After a run that fails, their elements are unspecified.
   */
  readonly out?: Tensor | readonly Tensor[];
}

/** Options of `run`. */
export interface RunOptions extends RunSyncOptions {
  /** Stops the run before its next kernel. */
  readonly signal?: AbortSignal;
}
