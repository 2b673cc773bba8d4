// Lists the models of a folder that is laid out as Triton's model repository:
//
//   NAME/config.pbtxt        optional
//   NAME/VERSION/model.onnx  a file, or a folder with model.onnx and its external data
import { lstat, readdir, readFile, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fail, invalid, within } from '../errors.js';
import type { ModelSource } from '../options.js';
import { type ModelConfig, readConfig } from './config.js';

const MOST_CONFIG_BYTES = 2 ** 20;
/** What file systems and archivers put beside a user's folders. */
const CLUTTER = /^(\..*|lost\+found|__MACOSX|\$RECYCLE\.BIN|System Volume Information)$/is;
/** Notepad adds `.txt`, which Windows then hides. */
const MISNAMED_CONFIG = /^config\.pbtxt(\.txt)?$/i;

/** Follows symbolic links, which is how Kubernetes mounts files. */
const statIfThere = (path: string) => stat(path).catch(() => undefined);
const isFolder = async (path: string): Promise<boolean> => (await statIfThere(path))?.isDirectory() ?? false;

async function foldersIn(folder: string): Promise<string[]> {
  const names = (await readdir(folder)).filter((name) => !CLUTTER.test(name)).sort();
  const areFolders = await Promise.all(names.map((name) => isFolder(join(folder, name))));
  return names.filter((_, i) => areFolders[i]);
}

async function configIn(folder: string): Promise<ModelConfig> {
  const file = join(folder, 'config.pbtxt');
  try {
    if (!(await lstat(file).catch(() => undefined))) {
      const misnamed = (await readdir(folder)).find((name) => MISNAMED_CONFIG.test(name));
      return misnamed ? invalid(`it is saved as ${misnamed}. Rename it.`) : readConfig('');
    }
    const stats = await statIfThere(file);
    if (!stats?.isFile()) invalid('it is neither a file nor a link to one.');
    if (stats.size > MOST_CONFIG_BYTES) invalid(`it is past the limit of ${MOST_CONFIG_BYTES} bytes.`);
    return readConfig(new TextDecoder().decode(await readFile(file)));
  } catch (error) {
    throw within(`Cannot read ${file}`, error);
  }
}

async function versionsIn(folder: string, name: string): Promise<ModelSource[]> {
  const { fileName, batching, chooseVersions } = await configIn(folder);
  const existing = (await foldersIn(folder)).filter((each) => /^(0|[1-9]\d{0,14})$/.test(each)).map(Number);
  const chosen = chooseVersions(existing.sort((a, b) => b - a));
  if (chosen.length === 0) {
    if (existing.length > 0) invalid(`The version_policy in ${join(folder, 'config.pbtxt')} chooses no version.`);
    if (/^\d+$/.test(name) && (await statIfThere(join(folder, fileName)))) {
      invalid(`${dirname(folder)} is the folder of one model. Give the repository that holds it.`);
    }
    fail('NOT_FOUND', `${folder} has no version to serve. A model belongs at ${join(folder, '1', fileName)}.`);
  }
  return Promise.all(
    chosen.map(async (version) => {
      const path = join(folder, String(version), fileName);
      return { name, version, batching, path: (await isFolder(path)) ? join(path, 'model.onnx') : path };
    }),
  );
}

/** The models of a folder that is laid out as Triton's model repository, for the option `models`. */
export async function readRepository(folder: string): Promise<ModelSource[]> {
  if (!(await isFolder(folder))) fail('NOT_FOUND', `The model repository ${folder} is not a folder.`);
  const models: ModelSource[] = [];
  for (const name of await foldersIn(folder)) models.push(...(await versionsIn(join(folder, name), name)));
  return models.length > 0
    ? models
    : fail('NOT_FOUND', `${folder} holds no model. One belongs at ${join(folder, 'NAME', '1', 'model.onnx')}.`);
}
