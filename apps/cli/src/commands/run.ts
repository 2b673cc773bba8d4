import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import { showStart } from '../costs.js';
import { invalid, quote } from '../errors.js';
import { userPath } from '../files.js';
import type { ModelFlags } from '../flags.js';
import { fileNames, writeFolder } from '../folder.js';
import { readLabels } from '../labels.js';
import { modelFacts, modelJson, startModel } from '../model.js';
import { showNumber, showShape } from '../print/figures.js';
import type { Result } from '../print/result.js';
import { facts, section, table, wrapList } from '../print/table.js';
import { type Values, valuesOf } from '../tensors/elements.js';
import { type NamedTensor, tensorsOf } from '../tensors/outputs.js';
import { encodeNpy } from '../tensors/npy.js';
import { classCount, type RankedClass, summarise, type Summary, topClasses } from '../tensors/summary.js';

export interface RunFlags extends ModelFlags {
  output?: string;
  top?: number;
  labels?: string;
}

interface Output extends Summary {
  readonly name: string;
  readonly type: string;
  readonly shape: readonly number[];
  readonly top: RankedClass[][] | undefined;
  readonly file: string | undefined;
  readonly keys: NamedTensor['keys'];
  readonly data: Values | readonly string[];
}

const DEFAULT_TOP = 5;
const VALUES_SHOWN = 8;

function checkRanking(outputs: readonly NamedTensor[], labels: readonly string[] | undefined, flags: RunFlags): void {
  const counts = outputs.flatMap(({ tensor }) => classCount(tensor) ?? []);
  const shapes = outputs
    .map(({ name, tensor: { type, dims } }) => `${quote(name)} is ${type} ${showShape(dims)}`)
    .join(', ');
  if (labels && !counts.includes(labels.length))
    invalid(`${flags.labels} has ${labels.length} labels, and no output scores that many classes: ${shapes}.`);
  if (flags.top && counts.length === 0) invalid(`--top needs an output with a row of scores, and ${shapes}.`);
}

/** The highest classes of an output. Without --top or --labels, only maps and one long row of scores are ranked. */
function rank(
  { tensor, keys }: NamedTensor,
  labels: readonly string[] | undefined,
  top: number | undefined,
): Output['top'] {
  const classes = classCount(tensor);
  if (classes === undefined) return undefined;
  const isWanted = labels
    ? labels.length === classes
    : top !== undefined || keys !== undefined || (classes === tensor.size && classes > VALUES_SHOWN);
  return isWanted ? topClasses(tensor, classes, top ?? DEFAULT_TOP, labels ?? keys) : undefined;
}

function showClasses(rows: readonly RankedClass[][]): string[] {
  const from = rows.length > 1 ? 0 : 1;
  const cells = rows.flatMap((ranked, row) =>
    ranked.map(({ index, score, label = '' }) => [String(row), String(index), showNumber(score), label]),
  );
  const heading = ['row', 'class', 'score', cells.some((row) => row[3]) ? 'label' : ''];
  return table(
    [heading, ...cells].map((row) => row.slice(from)),
    3 - from,
  );
}

const showElement = (value: number | bigint | string): string =>
  typeof value === 'string' ? JSON.stringify(value) : showNumber(value);

function showOutput({ name, type, shape, min, max, mean, nanCount, top, file, data }: Output): string[] {
  const figures = Object.entries({ min, max, mean }).flatMap(([what, value]) =>
    value === undefined ? [] : `${what} ${showNumber(value)}`,
  );
  if (nanCount > 0) figures.push(`${nanCount} NaN`);
  const first = Array.from({ length: Math.min(data.length, VALUES_SHOWN) }, (_, i) => showElement(data[i]));
  return section(`${name}: ${type} ${showShape(shape)}`, [
    ...(data.length > VALUES_SHOWN || top ? wrapList(figures) : []),
    ...(top ? showClasses(top) : wrapList(data.length > VALUES_SHOWN ? [...first, '…'] : first)),
    ...(file ? [`  Wrote ${file}`] : []),
  ]);
}

export async function run(model: string, flags: RunFlags): Promise<Result> {
  const labelsFile = flags.labels === undefined ? undefined : userPath(flags.labels);
  const labels = labelsFile === undefined ? undefined : await readLabels(labelsFile);
  await using started = await startModel(model, flags, flags.seed);
  const tensors = [...new Set(started.session.outputNames)].flatMap((name) => tensorsOf(name, started.outputs[name]));
  checkRanking(tensors, labels, flags);

  const folder = flags.output === undefined ? undefined : userPath(flags.output);
  const names = fileNames(
    tensors.map(({ name }) => name),
    '.npy',
  );
  if (folder) {
    const files = tensors.map(
      ({ tensor }, i) => [names[i], (file: string) => writeFile(file, encodeNpy(tensor))] as const,
    );
    await writeFolder(folder, files, started.sources.concat(labelsFile ?? []));
  }

  const outputs = tensors.map((output, i): Output => {
    const { name, tensor, keys } = output;
    const numbers = tensor.type === 'string' ? undefined : valuesOf(tensor);
    const data = numbers ?? (tensor.data as string[]);
    const [top, file] = [rank(output, labels, flags.top), folder && path.join(folder, names[i])];
    return { name, type: tensor.type, shape: tensor.dims, ...summarise(numbers ?? []), keys, top, file, data };
  });
  return {
    json: {
      ...modelJson(started),
      outputs: outputs.map((output) => (folder ? { ...output, data: undefined } : output)),
    },
    lines: [
      ...facts([...modelFacts(started), ['Time', showStart(started.loadMs, started.firstRunMs)]]),
      ...outputs.flatMap(showOutput),
    ],
  };
}
