// Type-checks files of an installed project as a Node.js user would: no DOM, and declarations checked too.
import path from 'node:path';
import ts from 'typescript';
import { root } from '../../test/support/pack-workspaces.js';

const modules = { nodenext: 'nodenext', node16: 'node16', node10: 'commonjs', bundler: 'preserve' };

/** The standard library and Node's types, which are most of what there is to parse. */
const parsed = new Map();

/** The errors in `files` and in the Heddle declarations that they reach. Other packages answer for their own. */
export function typeErrors(project, files, moduleResolution) {
  const settings = {
    moduleResolution,
    module: modules[moduleResolution],
    ignoreDeprecations: '6.0', // For node10, which `--module commonjs` meant until TypeScript 6.
    target: 'es2022',
    lib: ['es2022'],
    types: ['node'],
    typeRoots: [path.join(root, 'node_modules/@types')],
    checkJs: true,
    strict: true,
    // The examples are plain JavaScript.
    noImplicitAny: false,
    strictNullChecks: false,
    noEmit: true,
  };
  const { options, errors } = ts.convertCompilerOptionsFromJson(settings, project);
  const host = ts.createCompilerHost(options);
  const { getSourceFile } = host;
  host.getSourceFile = (file, ...rest) => {
    if (file.startsWith(project)) return getSourceFile(file, ...rest);
    const key = `${moduleResolution} ${file}`;
    if (!parsed.has(key)) parsed.set(key, getSourceFile(file, ...rest));
    return parsed.get(key);
  };
  const roots = files.map((file) => path.join(project, file));
  const program = ts.createProgram(roots, options, host);
  const ours = program
    .getSourceFiles()
    .filter(({ fileName }) => roots.includes(fileName) || fileName.includes('/node_modules/@heddle/'));
  return [
    ...errors,
    ...program.getOptionsDiagnostics(),
    ...ours.flatMap((file) => [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]),
  ].map((error) => ts.formatDiagnostic(error, host));
}
