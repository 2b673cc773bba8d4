// What the type checker knows of a value's element type while its builder runs. See `Value`.

/** Stands for the element type of the input at `Key`, or with `IsProduct` for that of a contraction of it. */
export interface TypeOfInput<Key, IsProduct extends boolean = false> {
  readonly key: Key;
  readonly isProduct: IsProduct;
}

/** The element type of a contraction, in which narrow integers widen. */
export type ProductType<Type> =
  Type extends TypeOfInput<infer Key, boolean>
    ? TypeOfInput<Key, true>
    : Type extends 'i8' | 'u8' | 'i16' | 'u16'
      ? 'i32'
      : Type;
