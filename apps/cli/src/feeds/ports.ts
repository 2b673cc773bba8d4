// A model's inputs, and the sizes that their free dimensions are given.
import type { Tensor } from '@heddle/onnx';
import type { PortDescription } from '@heddle/onnx/tools';
import { sizeOf } from '@heddle/types';
import { invalid, quote } from '../errors.js';
import type { ModelFlags } from '../flags.js';
import { showShape } from '../print/figures.js';
import { elementTypes, type TypeName } from '../tensors/elements.js';

/** An input of a model that can be loaded. */
export interface Port extends PortDescription {
  readonly type: TypeName | 'string';
}

export interface NumberPort extends Port {
  readonly type: TypeName;
}

export const takesNumbers = (port: Port): port is NumberPort => port.type !== 'string';

export function toPort(input: PortDescription): Port {
  if (input.type === 'string' || Object.hasOwn(elementTypes, input.type)) return input as Port;
  return invalid(
    `The input ${quote(input.name)} is of the type ${input.type}, which only a program can feed, through @heddle/onnx.`,
  );
}

export const listNames = (ports: readonly Port[]): string => ports.map(({ name }) => quote(name)).join(', ') || 'none';

export const findPort = (ports: readonly Port[], name: string): Port =>
  ports.find((port) => port.name === name) ??
  invalid(`The model has no input ${quote(name)}. Its inputs are ${listNames(ports)}.`);

const fits = (dims: readonly number[], shape: Port['shape']): boolean =>
  !shape || (dims.length === shape.length && shape.every((size, i) => typeof size === 'string' || size === dims[i]));

/** Adds to `sizes` what some dims show of a port's symbolic dimensions. What is already there stays. */
export function learnSizes(sizes: Map<string, number>, { shape = [] }: Port, dims: readonly number[]): void {
  shape.forEach((size, i) => typeof size === 'string' && size !== '' && !sizes.has(size) && sizes.set(size, dims[i]));
}

export const withSizes = (port: Port, sizes: ReadonlyMap<string, number>): Port => ({
  ...port,
  shape: port.shape?.map((size) => (typeof size === 'string' ? (sizes.get(size) ?? size) : size)),
});

/** The ports with `--dim` and `--shape` applied. */
export function applySizeFlags(
  ports: readonly Port[],
  { dim = new Map(), shape: shapes = new Map() }: ModelFlags,
): Port[] {
  const symbols = new Set(ports.flatMap(({ shape = [] }) => shape.filter((size) => typeof size === 'string' && size)));
  for (const name of dim.keys()) {
    if (symbols.has(name)) continue;
    const advice =
      symbols.size > 0
        ? `They have ${[...symbols].join(', ')}`
        : 'None has a name, so use --shape for any that are free';
    invalid(`The model's inputs have no dimension ${quote(name)}. ${advice}.`);
  }
  for (const [name, dims] of shapes) {
    const { shape } = withSizes(findPort(ports, name), dim);
    if (!fits(dims, shape))
      invalid(`--shape gives ${quote(name)} ${showShape(dims)}, and it must be ${showShape(shape)}.`);
  }
  return ports.map((port) =>
    shapes.has(port.name) ? { ...port, shape: shapes.get(port.name) } : withSizes(port, dim),
  );
}

/** Gives a tensor a port's shape where that moves no element: by adding or dropping axes of 1, or folding a flat list. */
export function fitShape(tensor: Tensor, { shape }: Port): Tensor {
  const { dims } = tensor;
  if (!shape || fits(dims, shape)) return tensor;
  const spare = dims.length - shape.length;
  const smallest = shape.map((size) => (typeof size === 'string' ? 1 : size));
  const squeezed = (sizes: readonly number[]): string => sizes.filter((size) => size !== 1).join();
  const candidates = [
    spare > 0 ? dims.slice(spare) : [...Array<number>(-spare).fill(1), ...dims],
    ...(dims.length === 1 || squeezed(dims) === squeezed(smallest) ? [smallest] : []),
  ];
  const found = candidates.find((sizes) => sizeOf(sizes) === tensor.size && fits(sizes, shape));
  return found
    ? tensor.reshape(found)
    : invalid(`its shape is ${showShape(dims)}, and the model needs ${showShape(shape)}.`);
}
