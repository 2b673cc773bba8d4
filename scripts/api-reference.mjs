// Writes the API reference in docs/api from the TSDoc in the built declarations, a page for each entry point. With
// --check, it fails if the pages are stale or an export has no comment.
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Application, Converter, TSConfigReader } from 'typedoc';

const root = fileURLToPath(new URL('..', import.meta.url));
const reference = join(root, 'docs/api');

/** The name of each page, by its file of declarations. */
const pages = new Map([[join(root, 'packages/xnn-fusion/dist/builder/subgraph.d.cts'), 'xnn-fusion builder']]);
const workspaces = ['packages', 'apps'].flatMap((group) => readdirSync(join(root, group)).map((name) => [group, name]));
for (const [group, name] of workspaces) {
  const { exports = {} } = JSON.parse(readFileSync(join(root, group, name, 'package.json'), 'utf8'));
  for (const [subpath, { types }] of Object.entries(exports)) {
    if (types) pages.set(join(root, group, name, types.require), posix.join(name, subpath));
  }
}

async function generate(scratch) {
  const compilerOptions = {
    module: 'nodenext',
    lib: ['es2024', 'esnext.disposable'],
    typeRoots: [join(root, 'node_modules/@types')],
    types: ['node'],
    strict: true,
    skipLibCheck: true,
  };
  const [tsconfig, out] = [join(scratch, 'tsconfig.json'), join(scratch, 'pages')];
  writeFileSync(tsconfig, JSON.stringify({ compilerOptions, files: [...pages.keys()] }));
  const options = {
    name: 'API reference',
    entryPoints: [...pages.keys()],
    tsconfig,
    out,
    plugin: ['typedoc-plugin-markdown'],
    readme: 'none',
    logLevel: 'Warn',
    disableSources: true,
    excludeExternals: true,
    excludePrivate: true,
    validation: { notDocumented: true, notExported: false, invalidLink: true },
    requiredToBeDocumented: ['Class', 'Function', 'Interface', 'TypeAlias', 'Variable'],
    router: 'module',
    flattenOutputFiles: true,
    hidePageHeader: true,
    hideBreadcrumbs: true,
    useCodeBlocks: true,
    expandParameters: true,
    expandObjects: true,
    ...Object.fromEntries(
      [
        'parameters',
        'interfaceProperties',
        'classProperties',
        'typeAliasProperties',
        'typeDeclaration',
        'propertyMembers',
      ].map((kind) => [`${kind}Format`, 'table']),
    ),
  };
  const app = await Application.bootstrapWithPlugins(options, [new TSConfigReader()]);
  app.converter.on(Converter.EVENT_CREATE_DECLARATION, (context, reflection) => {
    const file =
      reflection.parent?.isProject() && context.getSymbolFromReflection(reflection)?.declarations[0].fileName;
    if (pages.has(file)) reflection.name = pages.get(file);
  });
  const project = await app.convert();
  if (project) app.validate(project);
  if (!project || app.logger.hasErrors() || app.logger.hasWarnings())
    throw new Error('The TSDoc has faults, listed above.');
  await app.generateOutputs(project);
  return out;
}

const contentsOf = (folder) =>
  existsSync(folder) ? readdirSync(folder).map((name) => `${name}\n${readFileSync(join(folder, name), 'utf8')}`) : [];

const scratch = mkdtempSync(join(tmpdir(), 'heddle-reference-'));
try {
  const fresh = await generate(scratch);
  if (!process.argv.includes('--check')) {
    rmSync(reference, { recursive: true, force: true });
    cpSync(fresh, reference, { recursive: true });
  } else if (contentsOf(fresh).join() !== contentsOf(reference).join()) {
    console.error('docs/api does not match the TSDoc. Run `npm run build && npm run docs`.');
    process.exitCode = 1;
  }
} finally {
  rmSync(scratch, { recursive: true });
}
