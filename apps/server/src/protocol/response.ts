import { writeBinaryElements } from './binary-elements.js';
import { writeJsonElements } from './json-elements.js';
import type { NamedTensor } from './tensors.js';

export interface InferResponse {
  readonly model: string;
  readonly version: string;
  readonly id: string | undefined;
  readonly outputs: readonly (NamedTensor & { readonly isBinary: boolean })[];
}

/** The parts of a response's body: its JSON, and then the data of each binary output. */
export type ResponseBody = readonly [json: Uint8Array, ...binary: Uint8Array[]];

/** An object as JSON, with one more field whose value is JSON already. */
const withField = (object: object, name: string, json: string): string =>
  `${JSON.stringify(object).slice(0, -1)},"${name}":${json}}`;

export function writeResponse({ model, version, id, outputs }: InferResponse): ResponseBody {
  const binary: Uint8Array[] = [];
  const entries = outputs.map((tensor) => {
    const { name, datatype, shape } = tensor;
    if (!tensor.isBinary) return withField({ name, datatype, shape }, 'data', writeJsonElements(tensor));
    const bytes = writeBinaryElements(tensor);
    binary.push(bytes);
    return JSON.stringify({ name, datatype, shape, parameters: { binary_data_size: bytes.length } });
  });
  const head = { model_name: model, model_version: version, id };
  return [Buffer.from(withField(head, 'outputs', `[${entries.join()}]`)), ...binary];
}
