import { bytesOf, handle, refuse, whole } from './error.js';

/** A device pointer, a scalar under the name of its type, or the bytes of a struct or vector with its alignment. */
export type KernelArgument =
  | bigint
  | { readonly i8: number }
  | { readonly u8: number }
  | { readonly i16: number }
  | { readonly u16: number }
  | { readonly i32: number }
  | { readonly u32: number }
  | { readonly i64: number | bigint }
  | { readonly u64: number | bigint }
  | { readonly f32: number }
  | { readonly f64: number }
  | { readonly bytes: ArrayBufferView; readonly align: number };

type Encode = (what: string, value: unknown) => ArrayBufferView;

const integer =
  (type: { of(value: number): ArrayBufferView }, min: number, max: number): Encode =>
  (what, value) =>
    type.of(whole(what, value, min, max));

const wide =
  (type: BigInt64ArrayConstructor | BigUint64ArrayConstructor): Encode =>
  (what, value) => {
    const exact = Number.isSafeInteger(value) ? BigInt(value as number) : value;
    if (typeof exact === 'bigint' && type.of(exact)[0] === exact) return type.of(exact);
    refuse(what, 'a safe integer or a bigint that fits its type', value);
  };

const float =
  (type: { of(value: number): ArrayBufferView }): Encode =>
  (what, value) =>
    typeof value === 'number' ? type.of(value) : refuse(what, 'a number', value);

const SCALARS = new Map<string, Encode>([
  ['i8', integer(Int8Array, -128, 127)],
  ['u8', integer(Uint8Array, 0, 255)],
  ['i16', integer(Int16Array, -32768, 32767)],
  ['u16', integer(Uint16Array, 0, 65535)],
  ['i32', integer(Int32Array, -(2 ** 31), 2 ** 31 - 1)],
  ['u32', integer(Uint32Array, 0, 2 ** 32 - 1)],
  ['i64', wide(BigInt64Array)],
  ['u64', wide(BigUint64Array)],
  ['f32', float(Float32Array)],
  ['f64', float(Float64Array)],
]);

function encode(argument: KernelArgument, index: number): { bytes: ArrayBufferView; align: number } {
  const what = `Kernel argument ${index}`;
  if (typeof argument === 'bigint') return { bytes: BigUint64Array.of(handle(what, argument)), align: 8 };
  if (typeof argument === 'object' && argument !== null && !ArrayBuffer.isView(argument)) {
    if ('bytes' in argument && ArrayBuffer.isView(argument.bytes)) {
      const align = whole(`${what}'s align`, argument.align, 1, 256);
      if ((align & (align - 1)) !== 0) refuse(`${what}'s align`, 'a power of two', align);
      return argument;
    }
    const fields = Object.entries(argument);
    const bytes = fields.length === 1 && SCALARS.get(fields[0][0])?.(what, fields[0][1]);
    if (bytes) return { bytes, align: bytes.byteLength };
  }
  refuse(what, 'a device pointer, a typed scalar such as { i32: 5 }, or { bytes, align }', argument);
}

// The values of HIP_LAUNCH_PARAM_BUFFER_POINTER, HIP_LAUNCH_PARAM_BUFFER_SIZE and HIP_LAUNCH_PARAM_END.
const BUFFER_POINTER = 1n;
const BUFFER_SIZE = 2n;
const END = 3n;

const SIZE_AT = 40;
const ARGUMENTS_AT = 48;

/**
 * The `extra` list of a launch, then the size and the arguments that it points to, each at its natural alignment.
 * They share one block, so that passing the list keeps all three alive for the call.
 */
export function packArguments(args: readonly KernelArgument[], addressOf: (memory: Uint8Array) => bigint): Uint8Array {
  if (!Array.isArray(args)) refuse("A kernel's arguments", 'an array', args);
  let size = 0;
  const placed = Array.from(args, encode).map(({ bytes, align }) => {
    const at = Math.ceil(size / align) * align;
    size = at + bytes.byteLength;
    return { bytes, at };
  });
  const block = new Uint8Array(new ArrayBuffer(ARGUMENTS_AT + size));
  for (const { bytes, at } of placed) block.set(bytesOf(bytes), ARGUMENTS_AT + at);
  const base = addressOf(block);
  const head = [BUFFER_POINTER, base + BigInt(ARGUMENTS_AT), BUFFER_SIZE, base + BigInt(SIZE_AT), END, BigInt(size)];
  new BigUint64Array(block.buffer, 0, head.length).set(head);
  return block;
}
