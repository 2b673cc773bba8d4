// Reads and checks what a fused function is called with.
import { HeddleError, sameList, type TensorData, type TensorType } from '@heddle/types';
import { checkDataType } from '../graph/dtype.js';
import { type HostData, isScalar, toTensorData } from '../graph/host-data.js';
import { checkType, invalid, showType } from '../graph/shape.js';
import { Constant, Tensor } from '../tensors/tensor.js';
import type { HostInput, InputType, RunInput } from './fuse-types.js';
import type { Binding } from './fusion.js';

/** The arguments of one call, as lists. */
export interface Arguments {
  readonly inputs: readonly unknown[];
  /** The inputs' names, if they came in an object. */
  readonly names: readonly string[] | undefined;
  readonly out: readonly Tensor[] | undefined;
  /** Whether a tensor of `out` is also an input. */
  readonly overlaps: boolean;
}

/** Tensors are compared by address, because a `ThunkExecutor` gives its thunks second tensors on the same memory. */
const shareMemory = (a: Tensor, b: unknown): boolean =>
  b instanceof Tensor && a.byteLength > 0 && a.storage().address === b.storage().address;

function readOut(out: unknown, name: string): readonly Tensor[] {
  const list: readonly unknown[] = Array.isArray(out) ? [...out] : [out];
  if (!list.every((each) => each instanceof Tensor))
    invalid(`${name}: out must be a tensor made on this thread, or an array of them. A constant cannot be written to.`);
  if (list.some((a, i) => list.some((b, j) => j < i && shareMemory(a, b))))
    invalid(`${name}: out has one tensor twice.`);
  return list;
}

/**
 * Whether the argument is an object of named inputs, and not a single input that the caller forgot to put in an array.
 */
const isNamed = (given: unknown): given is object =>
  typeof given === 'object' &&
  given !== null &&
  !(Symbol.iterator in given) &&
  !Array.isArray((given as Partial<InputType>).shape);

export function readArguments(given: unknown, wanted: unknown, name: string): Arguments {
  let inputs: readonly unknown[];
  let names: string[] | undefined;
  if (Array.isArray(given)) inputs = given;
  else if (isNamed(given)) [inputs, names] = [Object.values(given), Object.keys(given)];
  else invalid(`${name}: pass the inputs in an array, or by name in an object.`);
  if (wanted === undefined) return { inputs, names, out: undefined, overlaps: false };
  const out = readOut(wanted, name);
  return { inputs, names, out, overlaps: out.some((result) => inputs.some((input) => shareMemory(result, input))) };
}

/**
 * Calls a builder with its values by name. An input may be optional, so reading one that was not given is no fault. But it
 * is the likely cause if an operator then refuses its operands, so that error names it.
 */
export function withNamedValues(
  names: readonly string[],
  values: readonly unknown[],
  name: string,
  build: (named: object) => unknown,
): unknown {
  const missing = new Set<string>();
  const named = new Proxy(Object.fromEntries(names.map((key, i) => [key, values[i]])), {
    get(target, key) {
      if (typeof key === 'string' && !(key in target)) missing.add(key);
      return Reflect.get(target, key) as unknown;
    },
  });
  try {
    return build(named);
  } catch (cause) {
    if (missing.size === 0 || !(cause instanceof HeddleError) || cause.code !== 'INVALID_ARGUMENT') throw cause;
    const hint = `${name} has no input named ${[...missing].join(' or ')}. It was given: ${names.join(', ') || 'none'}.`;
    throw new HeddleError(cause.code, `${cause.message} ${hint}`, { cause });
  }
}

export function checkInput(input: unknown, what: string): Tensor | Constant | TensorData {
  if (input instanceof Tensor || input instanceof Constant) return input;
  if (isScalar(input) || ArrayBuffer.isView(input)) return toTensorData(input as HostData, undefined, undefined, what);
  const { data, shape, dtype } = (input ?? {}) as Partial<HostInput>;
  if (data === undefined || shape === undefined)
    invalid(`${what} must be a tensor or constant made on this thread, { data, shape }, a typed array or a number.`);
  return toTensorData(data, shape, dtype, what);
}

/** Like `checkInput`, where a shape alone will do. */
export function checkInputType(input: unknown, what: string): TensorType {
  const given = input as Extract<RunInput | InputType, InputType> | undefined;
  if (given?.shape === undefined || given instanceof Tensor || given instanceof Constant || 'data' in given)
    return checkInput(given, what);
  const type = { dtype: checkDataType(given.dtype ?? 'f32'), shape: given.shape };
  checkType(type, what);
  return type;
}

const isSameType = (a: TensorType, b: TensorType): boolean =>
  a === b || (a.dtype === b.dtype && sameList(a.shape, b.shape));

/** Throws unless `out` can take results of these types. */
export function checkOut(out: readonly Tensor[], types: readonly TensorType[], name: string): void {
  if (out.length === types.length && out.every((tensor, i) => isSameType(tensor.storage().type, types[i]))) return;
  invalid(
    `${name}: out is (${out.map(showType).join(', ')}), and the results are (${types.map(showType).join(', ')}).`,
  );
}

export const bindingOf = (input: TensorType): Binding =>
  input instanceof Tensor || input instanceof Constant
    ? { type: input.storage().type, captured: input instanceof Constant ? input.storage() : undefined }
    : { type: { dtype: input.dtype, shape: [...input.shape] } };

/** Whether these are tensors and constants that the bindings were made for, or could have been. */
export function fitBindings(inputs: readonly unknown[], bindings: readonly Binding[]): boolean {
  if (inputs.length !== bindings.length) return false;
  for (let i = 0; i < bindings.length; i++) {
    const input = inputs[i];
    const { type, captured } = bindings[i];
    const fits = captured
      ? input instanceof Constant && input.storage() === captured
      : input instanceof Tensor && isSameType(input.storage().type, type);
    if (!fits) return false;
  }
  return true;
}
