// NumPy's .npy: a magic string, a version, the header's length, a header that is a Python dict, and the elements.
import { endianness } from 'node:os';
import type { Tensor } from '@heddle/onnx';
import { type DataArray, sizeOf } from '@heddle/types';
import { invalid } from '../errors.js';
import { showShape } from '../print/figures.js';
import { bytesOf, elementTypes, makeTensor, type TypeName } from './elements.js';

const MAGIC = '\x93NUMPY';
const ALIGNMENT = 64;
/** NumPy's marks for byte order: `<` is little-endian, and `>` big-endian. */
const NATIVE_ORDER = endianness() === 'LE' ? '<' : '>';
const OTHER_ORDER = NATIVE_ORDER === '<' ? '>' : '<';

const otherKinds: Partial<Record<string, string>> = {
  O: 'pickled Python objects',
  U: 'text',
  S: 'text',
  c: 'complex numbers',
  M: 'dates',
  m: 'durations',
};

const codeOf = (type: TypeName): string => `${elementTypes[type].kind}${elementTypes[type].array.BYTES_PER_ELEMENT}`;

export const isNpy = (bytes: Buffer): boolean => bytes.toString('latin1', 0, MAGIC.length) === MAGIC;

function splitFile(bytes: Buffer): [header: string, elements: Buffer] {
  const version = bytes[MAGIC.length];
  if (version > 3 || version < 1) invalid(`it has version ${version} of the .npy format, and only 1 to 3 are known.`);
  const start = version === 1 ? 10 : 12;
  const end = bytes.length < start ? Infinity : start + bytes.readUIntLE(8, start - 8);
  if (end > bytes.length) invalid('it is truncated inside its header. Save it again.');
  return [bytes.toString('latin1', start, end), bytes.subarray(end)];
}

function parseHeader(header: string): { type: TypeName; isSwapped: boolean; isFortran: boolean; dims: number[] } {
  const field = (name: string, value: RegExp): string =>
    new RegExp(`['"]${name}['"]\\s*:\\s*${value.source}`).exec(header)?.[1] ??
    invalid(`its header has no valid ${name}. Save it again.`);
  const advice = 'Save a plain array of numbers, as with astype("float32").';
  if (field('descr', /(.)/) === '[') invalid(`it holds records with named fields. ${advice}`);
  const descr = field('descr', /['"](.+?)['"]/);
  const code = descr.replace(/^[<>|=]/, '');
  const type =
    (Object.keys(elementTypes) as TypeName[]).find((name) => codeOf(name) === code) ??
    invalid(`it holds ${otherKinds[code[0]] ?? `elements of the type ${descr}`}. ${advice}`);
  return {
    type,
    isSwapped: descr[0] === OTHER_ORDER,
    isFortran: field('fortran_order', /(True|False)/) === 'True',
    // Python 2 wrote long integers as 3L.
    dims:
      field('shape', /\(([\d\sL,]*)\)/)
        .match(/\d+/g)
        ?.map(Number) ?? [],
  };
}

function toRowMajor(columnMajor: DataArray, dims: readonly number[]): DataArray {
  const data = columnMajor.slice();
  const strides = dims.map((_, axis) => sizeOf(dims.slice(0, axis)));
  const index = dims.map(() => 0);
  for (let to = 0, from = 0; to < data.length; to++) {
    data[to] = columnMajor[from];
    for (let axis = dims.length - 1; axis >= 0; axis--) {
      from += strides[axis];
      if (++index[axis] < dims[axis]) break;
      from -= strides[axis] * dims[axis];
      index[axis] = 0;
    }
  }
  return data;
}

export function decodeNpy(bytes: Buffer): Tensor {
  const [header, elements] = splitFile(bytes);
  const { type, isSwapped, isFortran, dims } = parseHeader(header);
  const { array } = elementTypes[type];
  const width = array.BYTES_PER_ELEMENT;
  const needed = sizeOf(dims) * width;
  if (elements.length !== needed) {
    const fault = elements.length < needed ? 'it is truncated' : 'it holds more than one array, or is damaged';
    invalid(
      `${fault}: ${type} ${showShape(dims)} takes ${needed} bytes, and it has ${elements.length}. Save it again.`,
    );
  }
  const data = new array(sizeOf(dims));
  elements.copy(bytesOf(data));
  if (isSwapped && width > 1) bytesOf(data)[width === 2 ? 'swap16' : width === 4 ? 'swap32' : 'swap64']();
  return makeTensor(type, isFortran ? toRowMajor(data, dims) : data, dims);
}

/** NumPy keeps each string as code points, with zeros up to the length of the longest. */
function encodeTexts(texts: readonly string[]): [code: string, elements: Buffer] {
  const points = texts.map((text) => Array.from(text, (character) => character.codePointAt(0) as number));
  const width = points.reduce((most, { length }) => Math.max(most, length), 1);
  const data = new Uint32Array(texts.length * width);
  points.forEach((text, i) => data.set(text, i * width));
  return [`${NATIVE_ORDER}U${width}`, bytesOf(data)];
}

function encodeElements({ type, data }: Tensor): [code: string, elements: Buffer] {
  if (type === 'string') return encodeTexts(data as string[]);
  const code = codeOf(type as TypeName);
  return [`${code.endsWith('1') ? '|' : NATIVE_ORDER}${code}`, bytesOf(data)];
}

/** The pieces of a file in version 1 of the format. */
export function encodeNpy(tensor: Tensor): Buffer[] {
  const { dims } = tensor;
  const [code, elements] = encodeElements(tensor);
  const shape = dims.length === 1 ? `${dims[0]},` : dims.join(', ');
  const dict = `{'descr': '${code}', 'fortran_order': False, 'shape': (${shape}), }`;
  const text = `${MAGIC}\x01\0\0\0${dict}`;
  const head = Buffer.from(`${text.padEnd(Math.ceil((text.length + 1) / ALIGNMENT) * ALIGNMENT - 1)}\n`, 'latin1');
  head.writeUInt16LE(head.length - 10, 8);
  return [head, elements];
}
