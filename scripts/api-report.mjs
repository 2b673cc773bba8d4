// Compares each package's built declarations with its report in api/, or rewrites the reports with --update.
// API Extractor takes one entry point at a time, so a report has one section for each subpath in `exports`.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

const { values } = parseArgs({ options: { update: { type: 'boolean' }, root: { type: 'string' } } });
const root = resolve(values.root ?? fileURLToPath(new URL('..', import.meta.url)));
const reports = join(root, 'api');
const read = (file) => (existsSync(file) ? readFileSync(file, 'utf8').replaceAll('\r\n', '\n') : '');

function entryPoints(folder) {
  const { name, exports = {} } = JSON.parse(read(join(folder, 'package.json')));
  return Object.entries(exports)
    .filter(([subpath]) => subpath !== './package.json')
    .map(([subpath, { types }]) => {
      const specifier = posix.join(name, subpath);
      if (!types) throw new Error(`${specifier} has no "types" in its package's exports. Add them.`);
      const file = join(folder, types.require);
      if (!existsSync(file)) throw new Error(`${file} does not exist. Run \`npm run build\` first.`);
      return { specifier, folder, file };
    });
}

function configure({ folder, file }, files, scratch) {
  const ignored = { logLevel: 'none', addToApiReportFile: false };
  const compilerOptions = { module: 'nodenext', lib: ['es2024', 'esnext.disposable'], types: ['node'], strict: true };
  return ExtractorConfig.prepare({
    packageJsonFullPath: join(folder, 'package.json'),
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: file,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions: { ...compilerOptions, skipLibCheck: true }, files } },
      apiReport: {
        enabled: true,
        reportFileName: 'entry',
        reportFolder: scratch,
        reportTempFolder: scratch,
        // A type that a signature uses is part of the API, whether or not it can be imported.
        includeForgottenExports: true,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: { default: ignored },
        tsdocMessageReporting: { default: ignored },
      },
    },
  });
}

function section({ specifier }, config, compilerState, scratch) {
  const errors = [];
  const messageCallback = (message) => {
    if (message.logLevel === 'error') errors.push(message.formatMessageWithLocation(root));
    message.handled = true;
  };
  Extractor.invoke(config, { compilerState, localBuild: true, messageCallback });
  if (errors.length > 0) throw new Error(`Cannot read the API of ${specifier}:\n${errors.join('\n')}`);
  const code = /```ts\n(.*)```/s.exec(read(join(scratch, 'entry.api.md')))[1];
  // Notes on what has a comment would make a change to the documentation look like a change to the API.
  const bare = code.replace(/^ *\/\/ (@public|(@public )?\(undocumented\)|\(No @packageDocumentation.*)\n/gm, '');
  return `## ${specifier}\n\n\`\`\`ts\n${bare.trim()}\n\`\`\`\n`;
}

/** The text of every report, by file name. */
function generate(scratch) {
  const packages = ['packages', 'apps']
    .filter((group) => existsSync(join(root, group)))
    .flatMap((group) => readdirSync(join(root, group)).map((name) => ({ name, folder: join(root, group, name) })))
    .filter(({ folder }) => existsSync(join(folder, 'package.json')))
    .map(({ name, folder }) => ({ name, entries: entryPoints(folder) }))
    .filter(({ entries }) => entries.length > 0);
  const entries = packages.flatMap(({ entries }) => entries);
  const files = entries.map(({ file }) => file);
  const compilerState = CompilerState.create(configure(entries[0], files, scratch));
  const heading = '<!-- Written by `npm run api:update`. Do not edit. -->\n';
  return new Map(
    packages.map(({ name, entries }) => {
      const sections = entries.map((entry) => section(entry, configure(entry, files, scratch), compilerState, scratch));
      return [`${name}.api.md`, [heading, ...sections].join('\n')];
    }),
  );
}

function linesOnlyIn(text, other, sign) {
  const rest = other.split('\n');
  return text.split('\n').flatMap((line) => {
    const at = rest.indexOf(line);
    if (at >= 0) rest.splice(at, 1);
    return at >= 0 || line === '' ? [] : [`${sign} ${line}`];
  });
}

const scratch = mkdtempSync(join(tmpdir(), 'heddle-api-'));
try {
  const current = generate(scratch);
  mkdirSync(reports, { recursive: true });
  for (const name of new Set([...current.keys(), ...readdirSync(reports).filter((n) => n.endsWith('.api.md'))])) {
    const file = join(reports, name);
    const [recorded, built] = [read(file), current.get(name) ?? ''];
    if (recorded === built) continue;
    if (!values.update) {
      const changes = [...linesOnlyIn(recorded, built, '-'), ...linesOnlyIn(built, recorded, '+')];
      console.error([`api/${name} does not match the built package:`, ...changes, ''].join('\n'));
      process.exitCode = 1;
    } else if (built) writeFileSync(file, built);
    else rmSync(file);
  }
  if (process.exitCode) console.error('If you meant this, run `npm run api:update` and add a changeset.');
} finally {
  rmSync(scratch, { recursive: true });
}
