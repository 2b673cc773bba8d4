import { inspect } from 'node:util';
import { HeddleError } from '@heddle/types';
import { roundUp } from '../registry/arena.js';

interface FieldArrays {
  f64: Float64Array;
  f32: Float32Array;
  i64: BigInt64Array;
  u64: BigUint64Array;
  i32: Int32Array;
  u32: Uint32Array;
  i16: Int16Array;
  u16: Uint16Array;
  i8: Int8Array;
  u8: Uint8Array;
}

type FieldType = keyof FieldArrays;

/** The fields of a struct: each is a number type, or `[type, length]` for an array. Their order does not matter. */
export type Layout = Readonly<Record<string, FieldType | readonly [FieldType, number]>>;

type Scalars<L> = { [K in keyof L as L[K] extends FieldType ? K : never]: L[K] };
type Arrays<L> = { [K in keyof L as L[K] extends FieldType ? never : K]: L[K] };

/** An instance of a layout. Scalars are numbers, or bigints for 64-bit integers, and arrays are typed arrays. */
export type Struct<L extends Layout> = {
  -readonly [K in keyof Scalars<L>]: Scalars<L>[K] extends 'i64' | 'u64' ? bigint : number;
} & {
  readonly [K in keyof Arrays<L>]: Arrays<L>[K] extends readonly [infer T extends FieldType, number]
    ? FieldArrays[T]
    : never;
};

type View = FieldArrays[FieldType];

const constructors: Record<
  FieldType,
  { new (buffer: ArrayBufferLike, offset: number, length: number): View; BYTES_PER_ELEMENT: number }
> = {
  f64: Float64Array,
  f32: Float32Array,
  i64: BigInt64Array,
  u64: BigUint64Array,
  i32: Int32Array,
  u32: Uint32Array,
  i16: Int16Array,
  u16: Uint16Array,
  i8: Int8Array,
  u8: Uint8Array,
};

interface Field {
  readonly name: string;
  readonly type: FieldType;
  /** Undefined for a scalar. */
  readonly length: number | undefined;
  readonly offset: number;
}

/** A checked layout, with an offset for each field. */
export class StructType<L extends Layout> {
  /** A multiple of 8. */
  readonly bytes: number;
  readonly description: string;
  readonly #fields: Field[] = [];

  constructor(name: string, layout: L) {
    if (typeof layout !== 'object' || layout === null || Array.isArray(layout) || Object.keys(layout).length === 0) {
      throw new HeddleError(
        'INVALID_ARGUMENT',
        `The layout of ${name} is ${inspect(layout)}. Give its fields, such as { jobs: 'f64', sizes: ['u32', 16] }.`,
      );
    }
    let end = 0;
    for (const key of Object.keys(layout).sort()) {
      const spec = layout[key];
      const [type, length] = (Array.isArray(spec) ? spec : [spec, 1]) as [FieldType, number];
      if (!Object.hasOwn(constructors, type) || !Number.isSafeInteger(length) || length < 1) {
        throw new HeddleError(
          'INVALID_ARGUMENT',
          `The field "${key}" of ${name} is ${inspect(spec)}. Use one of ${Object.keys(constructors).join(', ')}, ` +
            'or [type, length] with a length above 0.',
        );
      }
      const size = constructors[type].BYTES_PER_ELEMENT;
      const offset = roundUp(end, size);
      this.#fields.push({ name: key, type, length: Array.isArray(spec) ? length : undefined, offset });
      end = offset + size * length;
    }
    this.bytes = roundUp(end, 8);
    const parts = this.#fields.map(({ name, type, length }) => `${name}: ${type}${length ? `[${length}]` : ''}`);
    this.description = `{ ${parts.join(', ')} }`;
  }

  /** One view for each field of the instance at `byteOffset`. */
  views(buffer: ArrayBufferLike, byteOffset: number): View[] {
    return this.#fields.map(
      ({ type, length, offset }) => new constructors[type](buffer, byteOffset + offset, length ?? 1),
    );
  }

  /** An object whose fields read and write through whatever `views` holds at the time. */
  accessor(views: View[]): Struct<L> {
    const struct = {};
    this.#fields.forEach(({ name, length }, i) => {
      const access: PropertyDescriptor = length
        ? { get: () => views[i] }
        : { get: () => views[i][0], set: (value: number | bigint) => void (views[i][0] = value) };
      Object.defineProperty(struct, name, { ...access, enumerable: true });
    });
    // New properties are forbidden, or a write to a misspelt field would succeed and be seen by no other thread.
    return Object.preventExtensions(struct) as Struct<L>;
  }

  /** A plain copy. It goes element by element, since a bulk copy of shared memory may tear a number. */
  copy(buffer: ArrayBufferLike, byteOffset: number): Struct<L> {
    const sources = this.views(buffer, byteOffset);
    const entries = this.#fields.map(({ name, type, length }, i) => {
      if (!length) return [name, sources[i][0]];
      const array = new constructors[type](new ArrayBuffer(sources[i].byteLength), 0, length);
      for (let j = 0; j < length; j++) array[j] = sources[i][j];
      return [name, array];
    });
    return Object.fromEntries(entries) as Struct<L>;
  }
}
