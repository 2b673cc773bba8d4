// Makes a tensor for each of a model's inputs, from the flags.
import type { InferenceSession, Tensor } from '@heddle/onnx';
import type { PortDescription } from '@heddle/onnx/tools';
import { invalid, messageOf, quote, reworded, within } from '../errors.js';
import type { ModelFlags } from '../flags.js';
import { showShape } from '../print/figures.js';
import { isFloat } from '../tensors/elements.js';
import { type Given, readGiven } from './given.js';
import { applySizeFlags, learnSizes, type Port, toPort, withSizes } from './ports.js';
import { seededTensor } from './seeded.js';

export interface Feeds {
  readonly tensors: Record<string, Tensor>;
  readonly inputs: readonly { name: string; type: string; shape: readonly number[]; source: string }[];
  /** The files that were read. */
  readonly files: readonly string[];
  /** Which free sizes were taken as 1, and how to set them. */
  readonly assumption: string | undefined;
}

/**
 * Describes a model's inputs. A session's metadata serves for float tensors with a declared rank. It lacks the valid
 * range of an integer input, and shows an unknown rank as a scalar, so for any other input the file is parsed again.
 */
export async function inputsOf(session: InferenceSession, model: string): Promise<readonly PortDescription[]> {
  const inputs = session.inputMetadata as readonly InferenceSession.TensorValueMetadata[];
  if (inputs.every(({ isTensor, type, shape }) => isTensor && isFloat(type) && shape.length > 0)) return inputs;
  const { describeModel } = await import('@heddle/onnx/tools');
  return (await describeModel(model)).inputs;
}

async function readAllGiven(ports: readonly Port[], flags: ModelFlags): Promise<Map<string, Given>> {
  const all = new Map<string, Given>();
  for (const flag of flags.input ?? []) {
    for (const given of await readGiven(flag, ports, flags)) {
      if (all.has(given.name)) invalid(`The input ${quote(given.name)} is given twice.`);
      all.set(given.name, given);
    }
  }
  return all;
}

function describeAssumption(ports: readonly Port[]): string | undefined {
  const flags = ports.flatMap(({ name, shape = [''] }) =>
    shape.includes('')
      ? [`--shape ${name}=${shape.map((size) => (typeof size === 'string' ? 'N' : size)).join('x')}`]
      : shape.flatMap((size) => (typeof size === 'string' ? [`--dim ${size}=N`] : [])),
  );
  return flags.length > 0 ? `Free sizes were taken as 1. Set them with ${[...new Set(flags)].join(' ')}.` : undefined;
}

/** @param seed For the inputs that no flag gives. Without it, they are an error. */
export async function makeFeeds(
  inputs: readonly PortDescription[],
  flags: ModelFlags,
  seed: number | undefined,
): Promise<Feeds> {
  const declared = inputs.map(toPort);
  const ports = applySizeFlags(declared, flags);
  const given = await readAllGiven(ports, flags);

  const sizes = new Map<string, number>();
  for (const port of declared) {
    const dims = given.get(port.name)?.tensor.dims ?? flags.shape?.get(port.name);
    if (dims) learnSizes(sizes, port, dims);
  }
  const missing = ports.filter(({ name }) => !given.has(name)).map((port) => withSizes(port, sizes));
  const tensors = new Map(Array.from(given, ([name, { tensor }]) => [name, tensor]));
  for (const port of missing) {
    if (seed === undefined) {
      const wanted = missing.map(({ name, type, shape }) => `${quote(name)} (${type} ${showShape(shape)})`).join(', ');
      invalid(`The model needs ${wanted}. Pass --input ${port.name}=FILE, or --seed 0 for made-up values.`);
    }
    const dims = (port.shape ?? ['']).map((size) => (typeof size === 'string' ? 1 : size));
    tensors.set(
      port.name,
      await within(`Cannot make the input ${quote(port.name)}`, () => seededTensor(port, dims, seed)),
    );
  }

  return {
    tensors: Object.fromEntries(tensors),
    inputs: ports.map(({ name, type }) => ({
      name,
      type,
      shape: (tensors.get(name) as Tensor).dims,
      source: given.has(name) ? (given.get(name)?.file ?? 'given') : 'seeded',
    })),
    files: [...given.values()].flatMap(({ file }) => file ?? []),
    assumption: describeAssumption(missing),
  };
}

/**
 * Runs `work`, the first use of some feeds. If it fails and free sizes were taken as 1, the error says how to set them.
 */
export async function tryFeeds<T>({ assumption }: Feeds, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw assumption ? reworded(error, `${messageOf(error)} ${assumption}`) : error;
  }
}

/** Rows for a list of facts. */
export const showFeeds = ({ inputs, assumption }: Feeds): [string, string][] => [
  ...inputs.map(({ name, type, shape, source }, i): [string, string] => [
    i === 0 ? 'Inputs' : '',
    `${name}: ${type} ${showShape(shape)}, ${source === 'seeded' || source === 'given' ? source : `from ${source}`}`,
  ]),
  ...(assumption ? [['Note', assumption] as [string, string]] : []),
];
