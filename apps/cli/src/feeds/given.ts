// Reads what one `--input` flag gives.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import type { Tensor } from '@heddle/onnx';
import { invalid, messageOf, quote, reworded, within } from '../errors.js';
import { decodeFileText, readInput, userPath } from '../files.js';
import type { PictureFlags } from '../flags.js';
import { convert } from '../tensors/elements.js';
import { isRecord, parseJson, tensorFromJson } from '../tensors/json.js';
import { decodeNpy, isNpy } from '../tensors/npy.js';
import { findPort, fitShape, listNames, type Port, takesNumbers } from './ports.js';

export interface Given {
  readonly name: string;
  readonly tensor: Tensor;
  /** Undefined for a value that was written in the flag itself. */
  readonly file: string | undefined;
}

/** A tensor that is finished once its port is known, with the name that the file has for it, if any. */
interface Content {
  readonly name?: string;
  toTensor(port: Port): Tensor | Promise<Tensor>;
}

const LITERAL = /^(\[.*]|\{.*}|-?\d+(\.\d+)?(e[+-]?\d+)?|true|false)$/s;
/** The start of a JSON text, once byte-order marks and the zeros of UTF-16 are dropped. */
const JSON_START = /^\s*([[{]|(-?[\d.e+-]+|true|false)\s*$)/;

/**
 * Splits `name=file` into the input and the rest. Both may hold an equals sign, so the longest input name that fits
 * wins.
 */
function splitFlag(text: string, ports: readonly Port[]): [Port | undefined, string] {
  const port = ports.filter(({ name }) => text.startsWith(`${name}=`)).sort((a, b) => b.name.length - a.name.length)[0];
  if (port) return [port, text.slice(port.name.length + 1)];
  if (text.includes('=') && !existsSync(userPath(text))) findPort(ports, text.slice(0, text.indexOf('=')));
  return [undefined, text];
}

function jsonContents(text: string, ports: readonly Port[]): Content[] {
  const json = parseJson(text);
  const of = (value: unknown, name?: string): Content => ({
    name,
    toTensor: ({ type }) => tensorFromJson(value, type),
  });
  if (!isRecord(json) || 'dims' in json || ('shape' in json && 'data' in json)) return [of(json)];
  // A tokenizer's result may have more fields than the model has inputs.
  const named = ports.filter(({ name }) => Object.hasOwn(json, name));
  return named.length > 0 ? named.map(({ name }) => of(json[name], name)) : [of(json)];
}

async function protoContent(bytes: Buffer): Promise<Content> {
  const { readTensor } = await import('@heddle/onnx/tools');
  try {
    const { name, tensor } = readTensor(bytes);
    return { name, toTensor: ({ type }) => convert(tensor, type) };
  } catch (error) {
    throw reworded(error, messageOf((error as Error).cause));
  }
}

/** A file is known by what it holds, except for protobuf, which has no signature. */
async function fileContents(
  bytes: Buffer,
  file: string,
  ports: readonly Port[],
  flags: PictureFlags,
): Promise<Content[]> {
  const extension = path.extname(file).toLowerCase();
  const head = bytes.toString('latin1', 0, 256);
  if (bytes.length === 0) invalid('it is empty.');
  if (isNpy(bytes)) return [{ toTensor: ({ type }) => convert(decodeNpy(bytes), type) }];
  if (head.startsWith('PK\x03\x04'))
    invalid('it is a ZIP archive, such as .npz or .pt. Save each array with numpy.save().');
  if (head.startsWith('version https://git-lfs')) invalid('it is a Git LFS pointer. Run `git lfs pull`.');
  if (extension === '.npy')
    invalid('it is not in the .npy format. Write it with numpy.save(), not tofile() or savetxt().');
  if (extension === '.pb') return [await protoContent(bytes)];
  if (
    extension === '.json' ||
    JSON_START.test(head.replace(/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)/, '').replaceAll('\0', ''))
  )
    return jsonContents(decodeFileText(bytes, file), ports);
  // sharp takes a while to load, so only a picture waits for it.
  const toTensor = async (port: Port): Promise<Tensor> =>
    takesNumbers(port)
      ? (await import('../tensors/picture.js')).readPicture(bytes, port, flags)
      : invalid('the model needs strings. Write them as a list in JSON.');
  return [{ toTensor }];
}

export async function readGiven(flag: string, ports: readonly Port[], flags: PictureFlags): Promise<Given[]> {
  const [named, text] = splitFlag(flag, ports);
  if (text === '') invalid(`--input ${flag} names no file.`);
  // Not every shell expands a tilde that follows an equals sign.
  const place = userPath(text.replace(/^~(?=\/)/, homedir));
  const file = LITERAL.test(text) && !existsSync(place) ? undefined : place;
  const bytes = file === undefined ? undefined : await readInput(file, 'input');
  const source = file ?? text;
  const contents = await within(`Cannot read the input ${source}`, () =>
    bytes ? fileContents(bytes, source, named ? [named] : ports, flags) : jsonContents(text, named ? [named] : ports),
  );

  const given: Given[] = [];
  for (const content of contents) {
    const port =
      named ??
      ports.find(({ name }) => name === content.name || ports.length === 1) ??
      invalid(
        `Say which input ${text} is for, as in --input NAME=${text}. The model's inputs are ${listNames(ports)}.`,
      );
    const tensor = await within(`Cannot use ${source} as the input ${quote(port.name)}`, async () =>
      fitShape(await content.toTensor(port), port),
    );
    given.push({ name: port.name, tensor, file });
  }
  return given;
}
