import { HeddleError } from '@heddle/types';
import { invalid } from '../errors.js';
import { decodeModel, type FunctionProto, type GraphProto } from '../proto/model.js';

/** A model that is well formed as a file. Its graph is not yet checked. */
export interface Model {
  readonly opsets: ReadonlyMap<string, number>;
  readonly graph: GraphProto;
  readonly functions: readonly FunctionProto[];
}

const convert = (format: string): string => `it is ${format}, not an ONNX model. Export the model to ONNX.`;

/** Patterns for the first bytes of a file, each with the reason to refuse it. */
type Signatures = readonly (readonly [RegExp, string])[];

/** What a download or a clone can leave in the place of any file. Many servers answer a wrong URL with their home page. */
export const standIns: Signatures = [
  [/^version https:\/\/git-lfs/, 'it is a Git LFS pointer, not the file itself. Run `git lfs pull`.'],
  [
    /^(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)/i,
    'it is an HTML page. Check the URL, and download the raw file.',
  ],
];

/** What people pass by mistake, known by its first bytes. */
const lookalikes: Signatures = [
  [/^$/, 'it is empty. Get the model again.'],
  ...standIns,
  [/^PK[^]{2}/, convert('a ZIP archive, such as a PyTorch or Keras checkpoint')],
  [/^\x80[^]\x8a/, convert('a PyTorch pickle')],
  [/^[^]{4}TFL3/, convert('a TensorFlow Lite model')],
  [/^[^]{4}ORTM/, convert("in ONNX Runtime's own .ort format")],
  [/^GGUF/, convert('a GGUF file')],
  [/^\x89HDF/, convert('an HDF5 file, such as a Keras model')],
  [/^[^]{4}\0{4}\{/, convert('a safetensors file')],
  [/^[^]\x8b/, 'it is compressed with gzip. Unpack it first.'],
  [/^(\xef\xbb\xbf)?\s*[{[]\s*["{[]/, 'it is JSON, not an ONNX model. Give the .onnx file.'],
];

/** Throws if a file's first bytes match one of the signatures. */
export function refuseMatching(head: Uint8Array, signatures: Signatures): void {
  const text = String.fromCharCode(...head);
  const found = signatures.find(([pattern]) => pattern.test(text));
  if (found) invalid(found[1]);
}

/** Decodes a model file, or says what the file is instead. */
export function* parseModel(bytes: Uint8Array): Generator<void, Model> {
  try {
    const { opsets, graph, functions } = yield* decodeModel(bytes);
    if (graph && opsets.size > 0) return { opsets, graph, functions };
  } catch (error) {
    if (error instanceof HeddleError) throw error;
  }
  refuseMatching(bytes.subarray(0, 256), lookalikes);
  // Writers put fields in order, so a model opens with the tag of the first: its IR version.
  return invalid(bytes[0] === 0x08 ? 'it is truncated or damaged. Get the model again.' : 'it is not an ONNX model.');
}
