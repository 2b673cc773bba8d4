// How a segment is given its pinned values, which are those whose elements decide its shapes.
//
// An integer that could be a length is passed as the shape of an empty input, called a *carrier*: 17 becomes a tensor
// of shape [0, 17]. The compiler then treats it like any other size, so one program serves all its values. Any other
// element is compiled in as a constant, and so is part of the key of the compiled function. For example, the pinned
// int64 [17, -1] gives the key ";i64 2 ? -1" and one carrier.
import type { TensorData } from '@heddle/types';
import type { Subgraph, Value } from '@heddle/xnn-fusion';

/** The most elements of one value that are passed as sizes. It allows a length for each sequence of a large batch. */
const MOST_SIZES = 64;
/** A larger number is not a length: exporters write such numbers for "to the end" in a Slice. */
const MOST_SIZE = 2 ** 30;
const NOTHING = new Uint8Array();

const isSize = ({ dtype, data }: TensorData, i: number): boolean =>
  (dtype === 'i64' || dtype === 'i32') && data.length <= MOST_SIZES && data[i] >= 0 && data[i] <= MOST_SIZE;

/** Whether a value's other elements are exact as JavaScript numbers, so that `g.sizes` can hold them beside sizes. */
const isMixable = (value: TensorData): boolean =>
  value.data.length <= MOST_SIZES && [...value.data].every((x) => Number.isSafeInteger(Number(x)));

/** For each element of a value, whether it travels as a size. */
function sizesAmong(value: TensorData): boolean[] {
  const flags = Array.from({ length: Math.min(value.data.length, MOST_SIZES) }, (_, i) => isSize(value, i));
  return flags.every(Boolean) || isMixable(value) ? flags : [];
}

/** Splits pinned values into carriers for their sizes, and a key that holds everything else about them. */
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

/** Undoes `splitPinned` inside a builder. `examples` are any pinned values with the same key. */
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
