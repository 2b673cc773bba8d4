import { invalid, within } from './errors.js';
import { readText } from './files.js';
import { isRecord, parseJson } from './tensors/json.js';

/** Reads a list, an object keyed by index, or a Hugging Face config. Of a pair such as [id, name], the last is taken. */
function labelsFromJson(json: unknown): string[] {
  const table = isRecord(json) ? (json.id2label ?? json) : json;
  return Object.entries(table as object).map(([key, entry], i) => {
    const label: unknown = Array.isArray(entry) ? entry.at(-1) : entry;
    if (key !== String(i) || (typeof label !== 'string' && typeof label !== 'number'))
      invalid(`it has no name for class ${i}. Write a list of names, or an object with the keys 0, 1, 2 and so on.`);
    return String(label);
  });
}

/** The names of a model's classes, from a file with one a line or from JSON. */
export async function readLabels(file: string): Promise<string[]> {
  const text = await readText(file, 'labels');
  // A first line such as "[PAD]" is a label.
  if (/^\s*(\{\s*"|\[\s*["[])/.test(text) || /\.json$/i.test(file))
    return within(`Cannot read the labels ${file}`, () => labelsFromJson(parseJson(text) ?? []));
  return text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
}
