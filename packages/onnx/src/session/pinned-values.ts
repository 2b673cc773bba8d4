// How a segment is given the values that decide its shapes. A few integers, such as a length, travel as the shapes of
// empty inputs. The compiler then treats them like any other size, so that one program serves all their values. Any
// other value is compiled in.
import type { TensorData } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';

/** A length for each sequence of a large batch. */
const MOST_SIZES = 64;
/** Larger numbers are not lengths. They stand for "to the end". */
const MOST_SIZE = 2 ** 30;
const NOTHING = new Uint8Array();

const isSize = ({ dtype, data }: TensorData, i: number): boolean =>
  (dtype === 'i64' || dtype === 'i32') && data.length <= MOST_SIZES && data[i] >= 0 && data[i] <= MOST_SIZE;

const isMixable = (value: TensorData): boolean =>
  value.data.length <= MOST_SIZES && [...value.data].every((x) => Number.isSafeInteger(Number(x)));

/** For each element of a value, whether it travels as a size. */
function sizesAmong(value: TensorData): boolean[] {
  const flags = Array.from({ length: Math.min(value.data.length, MOST_SIZES) }, (_, i) => isSize(value, i));
  return flags.every(Boolean) || isMixable(value) ? flags : [];
}

/** The inputs that carry the sizes among these values, and a key for all else about them. */
export function splitPinned(values: readonly TensorData[]): { key: string; carriers: TensorData[] } {
  const carriers: TensorData[] = [];
  let key = '';
  for (const value of values) {
    const travels = sizesAmong(value);
    key += `;${value.dtype} ${value.shape}`;
    value.data.forEach((x, i) => {
      if (travels[i]) carriers.push({ dtype: 'u8', shape: [0, Number(x)], data: NOTHING });
      key += travels[i] ? ' ?' : ` ${x}`;
    });
  }
  return { key, carriers };
}

/** Makes the values again inside a builder, from any with the same key and from the carriers. */
export function joinPinned(g: Subgraph, examples: readonly TensorData[], carriers: readonly Value[]): Value[] {
  let next = 0;
  return examples.map((example) => {
    const { dtype, shape, data } = example;
    const travels = sizesAmong(example);
    if (!travels.includes(true)) return g.constant(data, shape, dtype);
    return g.sizes(
      travels.map((isCarried, i) => (isCarried ? carriers[next++].dims[1] : Number(data[i]))),
      shape,
      dtype,
    );
  });
}
