// Reads and checks the body of an inference request.
import { sizeOf } from '@heddle/types';
import { fail, invalid, quote, within } from '../errors.js';
import { readBinaryElements, readText } from './binary-elements.js';
import { readJsonElements } from './json-elements.js';
import { arrayFor, type NamedTensor, type Port, type Signature } from './tensors.js';

/** The engine's own limit. */
const MOST_AXES = 16;

/** The most strings in one input, and arrays, objects and fields in a body. Each takes many times a number's memory. */
const MOST_OBJECTS = 2 ** 20;
const [QUOTE, BACKSLASH, BRACKET, BRACE, COLON] = Buffer.from('"\\[{:');

/** Parameters of Triton's other extensions. To ignore one would give a client something that it did not ask for. */
const UNSUPPORTED_PARAMETERS = ['classification', 'shared_memory_region', 'sequence_id'];

/** An output that a request asks for. */
interface WantedOutput {
  readonly name: string;
  readonly isBinary: boolean;
}

export interface InferRequest {
  readonly id: string | undefined;
  /** In the order of the model's inputs. */
  readonly inputs: readonly NamedTensor[];
  readonly outputs: readonly WantedOutput[];
}

export interface RequestRules extends Signature {
  readonly maxElements: number;
}

type Fields = Readonly<Record<string, unknown>>;

const asObject = (value: unknown, what: string): Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value)
    ? (value as Fields)
    : invalid(`${what} must be a JSON object, not ${quote(value)}.`);

function parametersOf({ parameters }: Fields): Fields {
  const fields = asObject(parameters ?? {}, '"parameters"');
  const unsupported = UNSUPPORTED_PARAMETERS.find((name) => fields[name]);
  return unsupported ? invalid(`The parameter "${unsupported}" is not supported.`) : fields;
}

/** Pairs each entry of a request's "inputs" or "outputs" with the port that it names. */
function matchPorts(list: unknown, ports: readonly Port[], kind: 'input' | 'output'): Map<Port, Fields> {
  if (!Array.isArray(list)) invalid(`"${kind}s" must be an array, not ${quote(list)}.`);
  const matches = new Map<Port, Fields>();
  for (const entry of list) {
    const fields = asObject(entry, `Each ${kind}`);
    const port =
      ports.find(({ name }) => name === fields.name) ??
      invalid(
        `The model has no ${kind} ${quote(fields.name)}. It has ${ports.map(({ name }) => quote(name)).join(', ')}.`,
      );
    if (matches.has(port)) invalid(`The ${kind} ${quote(port.name)} is given twice.`);
    matches.set(port, fields);
  }
  return matches;
}

function readShape(shape: unknown, port: Port, maxElements: number): number[] {
  if (
    !Array.isArray(shape) ||
    shape.length > MOST_AXES ||
    !shape.every((size) => Number.isInteger(size) && size >= 0)
  ) {
    invalid(`"shape" must be an array of up to ${MOST_AXES} whole numbers.`);
  }
  const sizes = shape as number[];
  // An empty input can still make a model allocate by its other sizes, so a 0 does not excuse them.
  const most = port.datatype === 'BYTES' ? Math.min(maxElements, MOST_OBJECTS) : maxElements;
  if (sizeOf(sizes.map((size) => size || 1)) > most) {
    fail('RESOURCE_EXHAUSTED', `the shape [${sizes.join(', ')}] is past the limit of ${most} elements.`);
  }
  // A port with no axes is a scalar or has no declared rank. The session can tell which, and checks it.
  const fits = sizes.length === port.shape.length && port.shape.every((size, i) => size < 0 || size === sizes[i]);
  return fits || port.shape.length === 0
    ? sizes
    : invalid(`its shape must be [${port.shape.join(', ')}], not [${sizes.join(', ')}].`);
}

/** Counts the arrays, objects and fields of some JSON without making them. */
function countObjects(json: Uint8Array): number {
  let count = 0;
  let isInString = false;
  for (let i = 0; i < json.length; i++) {
    const byte = json[i];
    if (byte === BACKSLASH) i++;
    else if (byte === QUOTE) isInString = !isInString;
    else if (!isInString && (byte === BRACKET || byte === BRACE || byte === COLON)) count++;
  }
  return count;
}

function parseJson(bytes: Uint8Array): unknown {
  if (bytes.length > MOST_OBJECTS && countObjects(bytes) > MOST_OBJECTS) {
    fail('RESOURCE_EXHAUSTED', `The body has over ${MOST_OBJECTS} arrays, objects and fields. Send "data" flat.`);
  }
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    const { message } = error as Error;
    const hint = /NaN|Infinity/.test(message)
      ? 'Send NaN and infinities as strings, or as binary data.'
      : 'A body with binary data needs the header Inference-Header-Content-Length.';
    invalid(`The body is not JSON in UTF-8 (${message}). ${hint}`);
  }
}

/** A body with no JSON at all is the bytes of the model's only input. Its one unknown size follows from their number. */
function readRawRequest(body: Uint8Array, { inputs, outputs, maxElements }: RequestRules): InferRequest {
  const [port] = inputs;
  if (inputs.length !== 1 || port.shape.filter((size) => size < 0).length > 1) {
    invalid('A body without JSON needs a model with one input, of which at most one size is unknown.');
  }
  const wanted = outputs.map(({ name }) => ({ name, isBinary: true }));
  try {
    const count = port.datatype === 'BYTES' ? 1 : body.length / arrayFor(port.datatype).BYTES_PER_ELEMENT;
    const unknown = Math.ceil(count / Math.max(1, Math.abs(sizeOf(port.shape))));
    const sizes = port.shape.map((size) => (size < 0 ? unknown : size));
    const given = { ...port, shape: readShape(sizes, port, maxElements) };
    const isOneText = port.datatype === 'BYTES' && sizeOf(sizes) === 1;
    const data = isOneText ? [readText(body)] : readBinaryElements(given, body);
    return { id: undefined, inputs: [{ ...given, data }], outputs: wanted };
  } catch (error) {
    throw within(`The input ${quote(port.name)}`, error);
  }
}

/** @param jsonBytes How much of the body is JSON. The rest is the binary data of inputs, in their order. */
export function readRequest(body: Uint8Array, jsonBytes: number, rules: RequestRules): InferRequest {
  if (body.length === 0) invalid('The request has no body.');
  if (jsonBytes === 0) return readRawRequest(body, rules);
  const request = asObject(parseJson(body.subarray(0, jsonBytes)), 'The body');
  const { id = null } = request;
  if (id !== null && typeof id !== 'string') invalid(`"id" must be a string, not ${quote(id)}.`);

  let at = jsonBytes;
  function readInput(port: Port, fields: Fields): NamedTensor {
    if (fields.datatype !== port.datatype)
      invalid(`its datatype must be ${port.datatype}, not ${quote(fields.datatype)}.`);
    const given = { ...port, shape: readShape(fields.shape, port, rules.maxElements) };
    const size = parametersOf(fields).binary_data_size;
    if (size === undefined) return { ...given, data: readJsonElements(given, fields.data) };
    if (fields.data) invalid('it has both "data" and "binary_data_size".');
    if (typeof size !== 'number' || !Number.isInteger(size) || size < 0 || at + size > body.length) {
      invalid(`"binary_data_size" is ${quote(size)}, and the body has ${body.length - at} more bytes.`);
    }
    return { ...given, data: readBinaryElements(given, body.subarray(at, (at += size))) };
  }

  const tensors = new Map<Port, NamedTensor>();
  for (const [port, fields] of matchPorts(request.inputs, rules.inputs, 'input')) {
    try {
      tensors.set(port, readInput(port, fields));
    } catch (error) {
      throw within(`The input ${quote(port.name)}`, error);
    }
  }
  const inputs = rules.inputs.map((port) => tensors.get(port) ?? invalid(`The input ${quote(port.name)} is missing.`));
  if (at < body.length) invalid(`The body has ${body.length - at} bytes that belong to no input.`);

  const isBinary = parametersOf(request).binary_data_output === true;
  const named = [...matchPorts(request.outputs ?? [], rules.outputs, 'output')].map(([{ name }, fields]) => ({
    name,
    isBinary: (parametersOf(fields).binary_data ?? isBinary) === true,
  }));
  return {
    id: id ?? undefined,
    inputs,
    outputs: named.length > 0 ? named : rules.outputs.map(({ name }) => ({ name, isBinary })),
  };
}
